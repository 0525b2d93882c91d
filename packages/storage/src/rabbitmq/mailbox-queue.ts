import { setTimeout as sleep } from "node:timers/promises";
import { randomTag, type Turns } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import type { ByteCache } from "../broker/byte-cache.ts";
import type { Entry, ReadOptions } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";
import type { Connector } from "./connector.ts";
import { entryOf, type Position } from "./position.ts";
import type { QueueCount } from "./queue-count.ts";
import { QueueHead, type Slot } from "./queue-head.ts";
import { PATIENCE, QueueReader } from "./queue-reader.ts";
import { type QueueRecord, saveQueue } from "./queue-records.ts";
import { NOT_FOUND, replyCode, type Session } from "./session.ts";
import { routingKey } from "./topology.ts";

export interface QueueSurroundings {
  readonly context: BrokerContext;
  readonly connector: Connector;
  /** Whatever reads a queue takes turns here, under its name. */
  readonly turns: Turns;
  /** The mailboxes that hold deliveries, by the memory that those take. */
  readonly holders: ByteCache<MailboxQueue, undefined>;
}

/** Any mailbox on a channel can close it, so a read that loses its channel is tried again. */
const ATTEMPTS = 4;

let queuesMade = 0;

/** One mailbox's queue, read and acknowledged in order. */
export class MailboxQueue {
  readonly name: string;
  readonly routingKey: string;
  /** False while the queue or its binding may be missing. */
  declared = false;
  /** Since when, by the hub's clock, it has held deliveries without a break. */
  heldSince: number | undefined;
  readonly #head: QueueHead;
  readonly #reader: QueueReader;
  #acked = 0;
  readonly #pendingAcks = new Set<{ ordinal: number }>();
  #firstSerial: string | undefined;
  #retired = false;

  constructor(
    readonly mailbox: Mailbox,
    readonly record: QueueRecord,
    private readonly around: QueueSurroundings,
    readonly count: QueueCount,
  ) {
    const number = queuesMade++;
    this.name = around.connector.topology.queue(mailbox);
    this.routingKey = routingKey(mailbox);
    this.#head = new QueueHead(record, mailbox.kind === "dead");
    this.#reader = new QueueReader(this.name, this.#head, {
      openChannel: () => around.connector.session.readingChannel(number),
      now: () => around.context.clock.now(),
      changed: () => this.#changed(),
      queueDeleted: () => {
        this.declared = false;
      },
    });
  }

  get depth(): number {
    let claimed = 0;
    for (const { ordinal } of this.#pendingAcks) claimed = Math.max(claimed, ordinal - this.#acked);
    return Math.max(0, Math.max(this.count.stored, this.#head.held) + this.record.gaps.length - claimed);
  }

  publishing(serial: string, bytes: number): void {
    this.count.publishing(serial);
    this.#reader.noteSize(bytes);
  }

  published(confirmed: boolean): void {
    this.count.published(confirmed);
    this.count.atLeast(this.#head.held);
  }

  read({ after, limit, maxBytes }: ReadOptions<Position>): Promise<Entry<Position>[]> {
    return this.#attempt(async () => {
      const head = this.#head;
      for (;;) {
        const start = after ? (await this.#locate(after)).behind : 0;
        head.dropBodiesBefore(start);
        let [end, bytes] = [start, 0];
        const isFull = (): boolean => {
          for (; end - start < limit && (bytes < maxBytes || end === start); end++) {
            if (end >= head.slots.length) return false;
            bytes += head.slots[end]?.bytes ?? 0;
          }
          return true;
        };
        await this.#fill(isFull);
        isFull();
        const page = head.slots.slice(start, end);
        const bodiless = page.filter(({ content }) => !content);
        if (bodiless.length === 0) return page.map((slot, index) => entryOf(slot, this.#acked + start + index + 1));
        this.#reader.giveBack(head.awaitBodies(bodiless));
        await this.#fill(() => !head.awaitsBodies);
      }
    });
  }

  async ack(position: Position): Promise<void> {
    const pending = { ordinal: position.ordinal };
    this.#pendingAcks.add(pending);
    // The turn ends once the acks are on their way, so that the read which follows does not wait for the broker.
    const { stored } = await this.#attempt(async () => {
      const { found, behind } = await this.#locate(position);
      this.#pendingAcks.delete(pending);
      return { stored: found ? this.#remove(behind) : undefined };
    }).finally(() => this.#pendingAcks.delete(pending));
    await stored;
  }

  /** No unacknowledged record has an earlier serial. */
  async firstSerial(): Promise<string> {
    this.#firstSerial ??= await this.#attempt(async () => {
      await this.#fill(() => this.#head.slots.length > 0);
      return this.#head.slots[0]?.serial ?? this.count.lastSerial;
    });
    return this.#firstSerial;
  }

  /** Puts the held deliveries back into the queue. If that fails the channel is gone, which does the same. */
  release(): Promise<void> {
    return this.#inTurn(() => this.#reader.release()).catch(() => {});
  }

  stopConsuming(): Promise<void> {
    return this.#inTurn(() => this.#reader.stopConsuming()).catch(() => {});
  }

  /** Deletes the queue between two reads. Those that wait behind it find the mailbox empty. */
  retire(deleteQueue: () => Promise<void>): Promise<void> {
    return this.#inTurn(async () => {
      await this.#reader.release().catch(() => {});
      this.declared = false;
      await deleteQueue();
      this.#retired = true;
      this.count.stored = this.#head.returned = this.record.gaps.length = 0;
    });
  }

  /** Declares the queue, and counts in what other programs, or appends that failed, have added. */
  async declare(session: Session): Promise<{ consumerCount: number }> {
    const [stayedQuiet, acked] = [this.count.watchQuiet(), this.#acked];
    const counts = await this.around.connector.topology.declareQueue(session, this.mailbox, this.record.type);
    this.declared = true;
    if (stayedQuiet() && acked === this.#acked && this.#head.held === 0) this.count.atLeast(counts.messageCount);
    return counts;
  }

  /** Finds out what the queue holds when no count has been kept, as after a crash. */
  async discover(session: Session): Promise<void> {
    if (!(await this.around.connector.topology.inspect(session, this.name))) await this.#noteGap(1);
    // A broker that has just started counts the deliveries of dead consumers as neither there nor gone, for a moment.
    for (let wait = 50; (await this.declare(session)).consumerCount > 0 && wait < PATIENCE; wait *= 2)
      await sleep(wait);
    if (this.count.stored > 0 || this.record.type === "classic") return;
    await session.admin(async (channel) => {
      const message = await channel.get(this.name);
      if (!message) return;
      channel.nack(message);
      this.#head.returned++;
      this.count.atLeast(message.fields.messageCount + 1);
    });
  }

  /** Looks for changes that were made behind the hub's back. A consumer hears of them by itself. */
  audit(session: Session): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#reader.isConsuming || this.#retired) return;
      const stayedQuiet = this.count.watchQuiet();
      const counts = await this.around.connector.topology.inspect(session, this.name);
      if (!counts) await this.declare(session);
      else if (stayedQuiet()) this.count.atLeast(counts.messageCount + this.#head.held);
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.around.turns.take(this.name, work);
  }

  #attempt<T>(work: () => Promise<T>): Promise<T> {
    return this.#inTurn(async () => {
      for (let attempt = 1; ; attempt++) {
        const { session } = this.around.connector;
        try {
          if (!this.declared && !this.#retired) await this.declare(session);
          return await work();
        } catch (error) {
          if (replyCode(error) === NOT_FOUND) {
            this.declared = false;
            this.#head.returned = 0;
          }
          if (attempt === ATTEMPTS) throw error;
        }
      }
    });
  }

  /** Fetches until `isEnough` holds or the mailbox has no more. */
  async #fill(isEnough: () => boolean): Promise<void> {
    const [head, reader, wanted] = [this.#head, this.#reader, this.count.stored];
    const { generation } = reader;
    let deadline = performance.now() + PATIENCE;
    for (;;) {
      if (reader.generation !== generation) throw new Error(`the channel that reads ${this.name} was closed`);
      head.sort(this.count.stored + this.count.unconfirmed);
      if (isEnough()) return;
      if (head.isSettled && head.held >= this.count.stored) return head.placeGaps();
      if (!reader.hasCredit) await reader.consume();
      else if (!(await reader.nextChange(deadline - performance.now()))) await this.#probe();
      // A trickle of new appends must not put off for ever the discovery that older ones are missing.
      else if (head.held > wanted) continue;
      deadline = performance.now() + PATIENCE;
    }
  }

  async #probe(): Promise<void> {
    const expected = this.count.stored;
    if (await this.#reader.fetchOne()) return;
    this.#head.reachedEnd();
    const lost = expected - this.#head.held;
    if (lost <= 0) return;
    this.count.stored -= lost;
    this.declared = false;
    await this.#noteGap(lost);
  }

  /** A gap goes behind what has been read: further ahead, a cursor that is already out would cover it unseen. */
  #noteGap(count: number): Promise<void> {
    const { clock, state, warn } = this.around.context;
    const after = this.#head.slots.at(-1)?.serial ?? "";
    this.record.gaps.push({ stamp: randomTag(), time: clock.now(), count, after });
    warn(`RabbitMQ lost messages of ${this.name}: the queue was deleted, purged or read, or a policy limits it`);
    return saveQueue(state, this.mailbox, this.record);
  }

  /** The index behind a position's entry, or if that is gone, of the first later one. */
  async #locate({ stamp, serial, ordinal }: Position): Promise<{ found: boolean; behind: number }> {
    const head = this.#head;
    const isIt = (slot: Slot | undefined): boolean => slot?.stamp === stamp;
    if (isIt(head.slots[ordinal - this.#acked - 1])) return { found: true, behind: ordinal - this.#acked };
    let index = 0;
    const isReached = (): boolean => {
      for (; index < head.slots.length; index++) {
        const slot = head.slots[index] as Slot;
        if (isIt(slot) || slot.serial > serial) return true;
      }
      return false;
    };
    await this.#fill(isReached);
    const found = isReached() && isIt(head.slots[index]);
    return { found, behind: found ? index + 1 : index };
  }

  async #remove(count: number): Promise<void> {
    const { tags, recordChanged } = this.#head.remove(count);
    this.#acked += count;
    this.count.stored -= tags.length;
    this.#firstSerial = undefined;
    this.#changed();
    const acked = this.#reader.ack(tags).catch((error) => {
      this.#head.returned += tags.length;
      throw error;
    });
    await (recordChanged
      ? Promise.all([acked, saveQueue(this.around.context.state, this.mailbox, this.record)])
      : acked);
  }

  #changed(): void {
    const { held, bytes } = this.#head;
    this.count.atLeast(held);
    this.heldSince = held === 0 ? undefined : (this.heldSince ?? this.around.context.clock.now());
    if (held === 0) this.around.holders.delete(this);
    else this.around.holders.set(this, undefined, bytes);
  }
}

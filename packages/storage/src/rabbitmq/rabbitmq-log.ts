import { type Durability, Turns } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import { batchesOf } from "../broker/batch.ts";
import { fewAtATime } from "../broker/few-at-a-time.ts";
import type { BusLog, Entry, LogRecord, ReadOptions } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";
import { Connector } from "./connector.ts";
import { durabilityOf } from "./durability.ts";
import { Journal, type SerialRange } from "./journal.ts";
import type { JournalSegment } from "./journal-segment.ts";
import type { MailboxQueue } from "./mailbox-queue.ts";
import { Management } from "./management.ts";
import type { Position } from "./position.ts";
import { checkSize, Publication } from "./publish.ts";
import { saveCounts } from "./queue-records.ts";
import { Queues } from "./queues.ts";
import type { NextSerial } from "./sequence.ts";
import type { Session } from "./session.ts";

/** A publish to a missing queue is still confirmed, so publishing, creating and deleting take turns under this key. */
const WRITING = "writing";

export class RabbitMqLog implements BusLog<Position> {
  readonly #connector: Connector;
  readonly #queues: Queues;
  readonly #journal: Journal;
  readonly #turns = new Turns();
  readonly #publications = new Set<Promise<void>>();
  /** The writes that `close` waits for. */
  readonly #underWay = new Set<Promise<unknown>>();
  #clusterSize: number | undefined;
  #closed: Promise<void> | undefined;

  constructor(
    private readonly context: BrokerContext,
    private readonly nextSerial: NextSerial,
  ) {
    this.#connector = new Connector(context, async (session) => {
      await this.#queues.restore(session);
      await this.#journal.restore(session);
    });
    this.#queues = new Queues(context, this.#connector, nextSerial);
    this.#journal = new Journal({ context, topology: this.#connector.topology, nextSerial });
  }

  async open(): Promise<void> {
    await this.#journal.load();
    await this.#queues.load(this.#journal.segments.map(({ tenant }) => tenant));
    const management = Management.from(this.context, this.#connector);
    await management?.refuseLossyPolicies(this.#queues.tenants, [...this.mailboxes()]);
    this.#clusterSize = await management?.clusterSize();
    await this.#connector.start();
    await saveCounts(this.context.state, null).catch(async (error) => {
      await this.#connector.close();
      throw error;
    });
  }

  get durability(): Durability {
    const { queue_type, management_url } = this.context.settings.rabbitmq;
    const allQuorum = queue_type === "quorum" && this.#queues.all.every(({ record }) => record.type === "quorum");
    return durabilityOf({ allQuorum, clusterSize: this.#clusterSize, policiesChecked: Boolean(management_url) });
  }

  get outage(): string | undefined {
    return this.#connector.outage;
  }

  checkSize(record: LogRecord): void {
    checkSize(record, this.context.settings.rabbitmq.max_message_size);
  }

  append(records: readonly LogRecord[]): Promise<void> {
    return this.#write(async () => {
      for (const record of records) this.checkSize(record);
      const { confirmed } = await this.#turns.take(WRITING, () => this.#publish(records));
      await confirmed;
    });
  }

  read(mailbox: Mailbox, options: ReadOptions<Position>): Promise<Entry<Position>[]> {
    return this.#call(async () => (await this.#queues.get(mailbox)?.read(options)) ?? []);
  }

  ack(mailbox: Mailbox, position: Position): Promise<void> {
    return this.#write(async () => this.#queues.get(mailbox)?.ack(position));
  }

  depth(mailbox: Mailbox): number {
    return this.#queues.get(mailbox)?.depth ?? 0;
  }

  mailboxes(): Iterable<Mailbox> {
    return this.#queues.all.map(({ mailbox }) => mailbox);
  }

  drop(mailbox: Mailbox): Promise<void> {
    return this.#write(() =>
      this.#betweenAppends(async (session) => {
        const queue = this.#queues.get(mailbox);
        if (queue) await this.#queues.drop(session, queue);
      }),
    );
  }

  async *journal(tenant: string, from: number): AsyncGenerator<LogRecord[]> {
    try {
      yield* this.#journal.pages(this.#connector.session, tenant, from);
    } catch (error) {
      throw this.#connector.explain(error);
    }
  }

  trim(before: number): Promise<void> {
    return this.#call(async (session) => {
      await this.#queues.audit(session);
      for (const tenant of this.#queues.tenants) {
        await this.#turns.take(WRITING, () => this.#queues.adoptDeadLetters(session, tenant));
      }
      for (const segment of this.#journal.segments) {
        if (segment.latest < before && !(await this.#holdsUnacknowledged(segment))) {
          await this.#deleteUnlessWritten(segment, before);
        } else if (segment.isUsable) await segment.audit(session);
      }
    });
  }

  close(): Promise<void> {
    this.#closed ??= (async () => {
      await Promise.allSettled(this.#underWay);
      // A quorum queue's channel buffers acks under load, and sends them on when their consumer is cancelled.
      await Promise.all(this.#queues.all.map((queue) => queue.stopConsuming()));
      await this.#connector.close();
      await this.#queues.saveCounts();
    })();
    return this.#closed;
  }

  async #publish(records: readonly LogRecord[]): Promise<{ confirmed: Promise<void> }> {
    const { session } = this.#connector;
    const segments = await this.#prepare(session, records);
    if (session.blocked) throw new Error(session.blocked);
    const queueOf = (mailbox: Mailbox): MailboxQueue => this.#queues.get(mailbox) as MailboxQueue;
    const publication = new Publication(session, this.nextSerial, queueOf);
    for (const batch of batchesOf(records, this.context.settings.rabbitmq.max_message_size)) {
      publication.add(batch, segments.get(batch.tenant) as JournalSegment);
    }
    return { confirmed: track(this.#publications, publication.confirmed()) };
  }

  /** Declares whatever the records need, and gives each tenant's journal segment. */
  async #prepare(session: Session, records: readonly LogRecord[]): Promise<Map<string, JournalSegment>> {
    const latest = new Map<string, number>();
    const undeclared = new Map<string, Mailbox>();
    for (const record of records) {
      latest.set(record.tenant, Math.max(record.time, latest.get(record.tenant) ?? record.time));
      for (const mailbox of record.mailboxes) {
        if (!this.#queues.get(mailbox)?.declared) undeclared.set(mailbox.key, mailbox);
      }
    }
    const segments = new Map<string, JournalSegment>();
    for (const [tenant, time] of latest) {
      await this.#queues.addTenant(session, tenant);
      segments.set(tenant, await this.#journal.segmentFor(session, tenant, time));
    }
    if (undeclared.size > 0) await fewAtATime(undeclared.values(), (mailbox) => this.#queues.declare(session, mailbox));
    await this.#connector.topology.secureNewQueues(session);
    return segments;
  }

  async #holdsUnacknowledged(segment: JournalSegment): Promise<boolean> {
    for (const queue of this.#queues.all) {
      const { mailbox, count } = queue;
      if (mailbox.tenant !== segment.tenant || count.stored <= 0 || count.lastSerial < segment.id) continue;
      const range: SerialRange = [await queue.firstSerial(), count.lastSerial];
      if (this.#journal.overlaps(segment, range)) return true;
    }
    return false;
  }

  #deleteUnlessWritten(segment: JournalSegment, before: number): Promise<void> {
    return this.#betweenAppends(async (session) => {
      if (segment.latest < before && !(await this.#holdsUnacknowledged(segment))) {
        await this.#journal.delete(session, segment);
      }
    });
  }

  /** Runs `work` once earlier appends are confirmed, and before later ones are published. */
  #betweenAppends(work: (session: Session) => Promise<void>): Promise<void> {
    return this.#turns.take(WRITING, async () => {
      await Promise.allSettled(this.#publications);
      await work(this.#connector.session);
    });
  }

  #write(work: () => Promise<void>): Promise<void> {
    return track(this.#underWay, this.#call(work));
  }

  async #call<T>(work: (session: Session) => Promise<T>): Promise<T> {
    try {
      return await work(this.#connector.session);
    } catch (error) {
      throw this.#connector.explain(error);
    }
  }
}

/** Keeps the promise in `pending` until it settles. */
function track(pending: Set<Promise<unknown>>, promise: Promise<void>): Promise<void> {
  const forget = (): boolean => pending.delete(promise);
  pending.add(promise);
  promise.then(forget, forget);
  return promise;
}

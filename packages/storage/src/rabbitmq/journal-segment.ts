import { MIB, SECOND } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import { decodeBatch } from "../broker/batch.ts";
import type { LogRecord } from "../bus-log.ts";
import type { StateWrite } from "../state-store.ts";
import { type NextSerial, serialOf } from "./sequence.ts";
import { INTERNAL_ERROR, replyCode, type Session } from "./session.ts";
import { scanStream } from "./stream-scan.ts";
import type { Topology } from "./topology.ts";

export const SEGMENT_PREFIX = "log/rabbitmq/segment/";
export const MARK_PREFIX = "log/rabbitmq/mark/";

const PAGE = { records: 1000, bytes: 4 * MIB };
/** A mark follows this much data, at most once a second of the records' time, and in any case after the most. */
const MARK_BYTES = { least: MIB / 2, most: 32 * MIB };

/** No record before `offset` is later than `latest`. A stream's own timestamps go by the broker's clock instead. */
export interface Mark {
  readonly offset: number;
  readonly latest: number;
}

export interface JournalSurroundings {
  readonly context: BrokerContext;
  readonly topology: Topology;
  readonly nextSerial: NextSerial;
}

/**
 * A broker drops the connection of whoever reads a stream that is still starting, or that it lost when it was killed
 * and knows only by name. A stream that does so this often, for this long, is of the second kind.
 */
const LOST_AFTER = { crashes: 4, ms: 6 * SECOND };

const START: Mark = { offset: 0, latest: Number.NEGATIVE_INFINITY };

/** A few hours of a tenant's journal, in one stream queue. */
export class JournalSegment {
  readonly stream: string;
  readonly exchange: string;
  /** In the order of their offsets. */
  marks: Mark[] = [];
  /** No record here is later. */
  latest: number;
  #deleted = false;
  #crashTimes: number[] = [];
  #lost = false;
  /** The stream holds at least this many messages, the last confirmed of them with this serial. */
  #end = { count: 0, serial: "" };
  #measured: { session: Session; done: Promise<void> } | undefined;
  #unmarkedBytes = 0;

  /** `id` is a serial, earlier than those of its records. Their times are all before `until`. */
  constructor(
    readonly tenant: string,
    readonly id: string,
    readonly until: number,
    private readonly around: JournalSurroundings,
  ) {
    this.stream = around.topology.stream(tenant, id);
    this.exchange = around.topology.exchange(tenant);
    this.latest = until;
  }

  get isUsable(): boolean {
    return !this.#deleted && !this.#lost;
  }

  async create(session: Session): Promise<void> {
    await this.around.context.state.write([{ key: this.#key(SEGMENT_PREFIX), value: String(this.until) }]);
    await this.declare(session);
    this.latest = START.latest;
    this.#measured = { session, done: Promise.resolve() };
  }

  declare(session: Session): Promise<void> {
    return this.around.topology.declareStream(session, this.tenant, this.id);
  }

  /** Declares the stream again if somebody has deleted it. */
  async audit(session: Session): Promise<void> {
    if (await this.around.topology.inspect(session, this.stream)) return;
    this.around.context.warn(`RabbitMQ lost part of the journal: ${this.stream} was deleted`);
    await this.declare(session);
    this.#measured = undefined;
  }

  async delete(session: Session): Promise<void> {
    this.#deleted = true;
    await session.admin((channel) => channel.deleteQueue(this.stream));
    await this.around.context.state.write([
      ...this.#unmark(this.marks),
      { key: this.#key(SEGMENT_PREFIX), value: null },
    ]);
  }

  /** Finds the stream's end, once a session: a broker that restarted may have lost the tail. Appends wait for it. */
  measure(session: Session): Promise<void> {
    if (this.#measured?.session !== session) {
      const done = this.#findEnd(session).catch((error) => {
        this.#measured = undefined;
        if (replyCode(session.failure) === INTERNAL_ERROR) this.#noteCrash();
        throw error;
      });
      this.#measured = { session, done };
    }
    return this.#measured.done;
  }

  publishing(time: number): void {
    this.latest = Math.max(this.latest, time);
  }

  confirmed(serial: string, bytes: number): void {
    this.#end.count++;
    if (serial > this.#end.serial) this.#end.serial = serial;
    this.#unmarkedBytes += bytes;
    if (this.#unmarkedBytes < MARK_BYTES.least) return;
    if (this.#unmarkedBytes < MARK_BYTES.most && this.latest < (this.marks.at(-1) ?? START).latest + SECOND) return;
    const mark = { offset: this.#end.count, latest: this.latest };
    this.#unmarkedBytes = 0;
    this.marks.push(mark);
    // A mark that is not stored only makes a later search start earlier.
    this.around.context.state.write([{ key: this.#markKey(mark), value: String(mark.latest) }]).catch(() => {});
  }

  /** Nothing stays open between pages, so a reader may leave at any point. */
  async *pages(session: Session, from: number): AsyncGenerator<LogRecord[]> {
    await this.measure(session);
    const last = this.#end.serial;
    let { offset } = this.marks.findLast(({ latest }) => latest < from) ?? START;
    for (let ended = last === "" || this.latest < from || offset >= this.#end.count; !ended; ) {
      const page: LogRecord[] = [];
      let bytes = 0;
      await scanStream(session, {
        stream: this.stream,
        offset,
        visit: (message, at) => {
          if (at > offset)
            this.around.context.warn(`RabbitMQ lost part of the journal: a policy limits ${this.stream}`);
          offset = at + 1;
          ended = (serialOf(message) ?? "") >= last;
          for (const record of decodeBatch(message.content)) {
            if (record && record.time >= from && record.tenant === this.tenant) page.push(record);
          }
          if (page.length > 0) bytes += message.content.length;
          return ended || page.length >= PAGE.records || bytes >= PAGE.bytes;
        },
      });
      if (page.length > 0) yield page;
    }
  }

  /** AMQP does not tell where a stream ends, so an empty message is put there and read up to. */
  async #findEnd(session: Session): Promise<void> {
    let { offset, latest } = this.marks.at(-1) ?? START;
    const messageId = this.around.nextSerial();
    await scanStream(session, {
      stream: this.stream,
      offset,
      whenAttached: () =>
        session.confirms.watch(
          new Promise((resolve, reject) => {
            if (session.blocked) throw new Error(session.blocked);
            const onConfirm = (error: unknown): void => (error ? reject(error) : resolve());
            session.publish(this.exchange, this.id, Buffer.alloc(0), { messageId, persistent: true }, onConfirm);
          }),
        ),
      visit: (message, at) => {
        offset = at;
        for (const record of decodeBatch(message.content)) latest = Math.max(latest, record?.time ?? latest);
        return serialOf(message) === messageId;
      },
    });
    const beyondEnd = this.marks.filter((mark) => mark.offset > offset);
    if (beyondEnd.length > 0) await this.around.context.state.write(this.#unmark(beyondEnd));
    this.marks = this.marks.filter((mark) => mark.offset <= offset);
    this.#end = { count: offset + 1, serial: messageId };
    this.latest = latest;
    this.#crashTimes = [];
  }

  #noteCrash(): void {
    const now = performance.now();
    this.#crashTimes.push(now);
    this.#lost = this.#crashTimes.length >= LOST_AFTER.crashes && now - (this.#crashTimes[0] ?? now) >= LOST_AFTER.ms;
    if (this.#lost) this.around.context.warn(`RabbitMQ cannot read ${this.stream}, so the journal goes on without it`);
  }

  #unmark(marks: readonly Mark[]): StateWrite[] {
    return marks.map((mark) => ({ key: this.#markKey(mark), value: null }));
  }

  #markKey({ offset }: Mark): string {
    return `${this.#key(MARK_PREFIX)}/${String(offset).padStart(12, "0")}`;
  }

  #key(prefix: string): string {
    return `${prefix}${this.tenant}/${this.id}`;
  }
}

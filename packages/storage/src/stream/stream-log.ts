import { type Durability, SECOND } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import { decodeBatch, encodeBatch } from "../broker/batch.ts";
import { refuseDataLoss } from "../broker/start-checks.ts";
import type { BusLog, Entry, LogRecord, ReadOptions } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";
import { mayExceed } from "../record-codec.ts";
import { exchanges, precedes, START, type StreamBroker, type StreamConnection } from "./connection.ts";
import type { Segment } from "./segment.ts";
import { StreamIndex } from "./stream-index.ts";
import { StreamLink } from "./stream-link.ts";
import { StreamReader } from "./stream-reader.ts";
import { StreamWriter } from "./stream-writer.ts";

// The log on Redis and NATS: one stream per hub, which is the journal, and an index of it, which is the mailboxes. A
// record is stored once for any number of mailboxes, and a mailbox costs the broker nothing.

const HEARTBEAT = 5 * SECOND;

export class StreamLog implements BusLog<number> {
  readonly #index: StreamIndex;
  readonly #link: StreamLink;
  readonly #reader: StreamReader;
  readonly #writer: StreamWriter;
  #heartbeat: NodeJS.Timeout | undefined;

  static async open(broker: StreamBroker, context: BrokerContext): Promise<StreamLog> {
    const log = new StreamLog(broker, context);
    await log.#index.restore();
    await log.#link.connect();
    // Finds a silent outage, and what other programs wrote, while nobody appends.
    log.#heartbeat = setInterval(() => log.#refresh().catch(() => {}), HEARTBEAT).unref();
    return log;
  }

  private constructor(
    private readonly broker: StreamBroker,
    private readonly context: BrokerContext,
  ) {
    this.#index = new StreamIndex(context.state, `log/${broker.backend}/`, (id) => this.#reader.forget(id));
    this.#link = new StreamLink(broker, context, (connection) => this.#writer.inTurn(() => this.#resume(connection)));
    this.#reader = new StreamReader(this.#index, this.#link);
    this.#writer = new StreamWriter(context, this.#index, this.#link, this.#reader);
  }

  get durability(): Durability {
    return this.#link.latest.durability;
  }

  get outage(): string | undefined {
    return this.#link.outage;
  }

  async #resume({ end }: StreamConnection): Promise<void> {
    if (precedes(end, this.#index.tip)) {
      const lost = this.#index.entriesBehind(end);
      // At a start, a stream that was never written more likely means a wrong address than a loss.
      if (lost > 0 && !this.#heartbeat && !precedes(START, end)) {
        const problem = `it has none of this hub's ${lost} unread messages`;
        const remedy = "check the address and the hub id";
        refuseDataLoss(this.context, this.broker.name, [{ name: "missing_stream", problem, remedy }]);
      }
      this.context.warn(`${this.broker.name} has lost its newest messages, ${lost} of them unread`);
      this.#index.rewind(end);
    }
    // A rewind must be stored before its locations are given out again.
    await this.#index.save();
    await this.#writer.catchUp();
  }

  #refresh(): Promise<void> {
    return this.#writer.inTurn(async () => {
      this.#link.checkAvailable();
      await this.#writer.catchUp();
    });
  }

  checkSize(record: LogRecord): void {
    const { latest } = this.#link;
    if (mayExceed(record, latest.maxBytes)) latest.checkSize?.(encodeBatch([record]));
  }

  async append(records: readonly LogRecord[]): Promise<void> {
    this.#link.checkAvailable();
    for (const record of records) this.checkSize(record);
    return this.#writer.append(records);
  }

  read(mailbox: Mailbox, options: ReadOptions<number>): Promise<Entry<number>[]> {
    return this.#reader.read(mailbox, options);
  }

  ack(mailbox: Mailbox, position: number): Promise<void> {
    this.#index.ack(mailbox, position);
    return this.#index.save();
  }

  depth(mailbox: Mailbox): number {
    return this.#index.queues.get(mailbox.key)?.positions.length ?? 0;
  }

  mailboxes(): Iterable<Mailbox> {
    return Array.from(this.#index.queues.values(), ({ mailbox }) => mailbox);
  }

  drop(mailbox: Mailbox): Promise<void> {
    this.#index.drop(mailbox);
    return this.#index.save();
  }

  async *journal(tenant: string, from: number): AsyncGenerator<LogRecord[]> {
    await this.#index.save();
    for await (const page of this.#index.segments(tenant, from)) {
      for (const segments of exchanges(page)) {
        const stored = await Promise.all(segments.map((segment) => this.#reader.fetch(segment)));
        yield stored
          .flatMap((bytes) => (bytes ? decodeBatch(bytes) : []))
          .filter((record): record is LogRecord => record?.tenant === tenant && record.time >= from);
      }
    }
  }

  async trim(before: number): Promise<void> {
    await this.#refresh();
    await this.#index.save();
    for await (const tenant of this.#index.tenants()) {
      for await (const page of this.#index.segments(tenant, 0)) {
        const finished = page.filter(({ id, time }) => time < before && !this.#index.unread(id));
        if (finished.length > 0) await this.#remove(tenant, finished);
        if (page.some(({ time }) => time >= before)) break;
      }
    }
    await this.#index.save();
  }

  async #remove(tenant: string, segments: readonly Segment[]): Promise<void> {
    // If the acknowledgements were not stored first, a crash would bring their entries back as gaps.
    await this.#index.save();
    this.#link.checkAvailable();
    const locations = segments.filter((segment) => !this.#index.isLost(segment)).map(({ location }) => location);
    if (locations.length > 0) await this.#link.call((connection) => connection.remove(locations));
    this.#index.forget(tenant, segments);
  }

  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    await this.#writer.inTurn(async () => {});
    await this.#link.close();
    await this.#index.save();
  }
}

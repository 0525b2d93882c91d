import { BusError, type Durability, SECOND } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import type { BrokerHealth } from "../broker/health.ts";
import { type BusLog, BusLogUnavailable, type Entry, type LogRecord, type ReadOptions } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";
import { KafkaClient } from "./client.ts";
import type { Endpoint } from "./endpoint.ts";
import { Groups } from "./groups.ts";
import { Indexer } from "./indexer.ts";
import { type JournalClient, readJournal } from "./journal.ts";
import type { Layout } from "./layout.ts";
import { checkPosition, type Position, Reader } from "./reader.ts";
import type { TopicFacts } from "./topics.ts";
import { Writer } from "./writer.ts";

interface KafkaLogParts {
  readonly context: BrokerContext;
  readonly endpoint: Endpoint;
  readonly client: KafkaClient;
  readonly health: BrokerHealth;
  readonly layout: Layout;
  readonly facts: TopicFacts;
  /** Connects afresh and checks the topics again. */
  reconnect(): Promise<TopicFacts>;
}

/** How often the log asks the broker for news: moved leaders, others' records, or no answer at all. */
const WATCH_MS = 5 * SECOND;
const RECONNECT_MS = 250;

function durabilityOf({ replicas, minInSync, syncsEachWrite }: TopicFacts): Durability {
  const copies =
    replicas === 1 ? "one copy" : `${replicas} replicas, at least ${Math.min(minInSync, replicas)} in sync`;
  return {
    survives_restart: true,
    survives_power_loss: syncsEachWrite,
    // With one replica in sync, a confirmed record may be on the lost machine alone.
    failover: replicas > minInSync && minInSync > 1,
    summary: `Kafka, ${copies}; a send is confirmed ${syncsEachWrite ? "after" : "before"} it is synced to disk`,
  };
}

export class KafkaLog implements BusLog<Position> {
  readonly #layout: Layout;
  readonly #indexer: Indexer;
  readonly #writer: Writer;
  readonly #reader: Reader;
  readonly #groups: Groups;
  readonly #guarded: JournalClient;
  #facts: TopicFacts;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(private readonly parts: KafkaLogParts) {
    const { context, endpoint, client, layout } = parts;
    this.#layout = layout;
    this.#facts = parts.facts;
    this.#guarded = {
      fetch: (...request) => this.#guard(() => client.fetch(...request)),
      offsetsAt: (...request) => this.#guard(() => client.offsetsAt(...request)),
    };
    this.#indexer = new Indexer(client, layout, context);
    this.#reader = new Reader(this.#guarded.fetch);
    this.#groups = new Groups(new KafkaClient(endpoint), layout, context);
    this.#writer = new Writer({
      client,
      layout,
      indexer: this.#indexer,
      maxBatchBytes: () => this.#facts.maxBatchBytes,
      guard: (work) => this.#guard(work),
      onAppended: (partition, records) => this.#reader.appended.put(partition, records),
      onCreated: (mailbox) => this.#groups.touch(mailbox),
    });
  }

  async start(): Promise<void> {
    await this.#layout.load();
    await this.#indexer.sync();
    this.parts.health.up();
    this.#groups.refresh();
    this.#watchIn(WATCH_MS);
  }

  get durability(): Durability {
    return durabilityOf(this.#facts);
  }

  get outage(): string | undefined {
    return this.parts.health.outage;
  }

  checkSize(record: LogRecord): void {
    this.#writer.checkSize(record);
  }

  append(records: readonly LogRecord[]): Promise<void> {
    return this.outage ? Promise.reject(new BusLogUnavailable(this.outage)) : this.#writer.append(records);
  }

  async read(mailbox: Mailbox, options: ReadOptions<Position>): Promise<Entry<Position>[]> {
    const attempt = (): Promise<Entry<Position>[] | undefined> | [] => {
      const home = this.#layout.homeOf(mailbox);
      return home ? this.#reader.read(home, options) : [];
    };
    const entries = (await attempt()) ?? (await this.#inTurn(() => this.#indexer.sync()).then(attempt));
    if (!entries) throw this.parts.health.unavailable("it lists records that it does not give");
    return entries;
  }

  async ack(mailbox: Mailbox, position: Position): Promise<void> {
    const home = this.#layout.homeOf(mailbox);
    if (!home) return;
    checkPosition(home.partition, position);
    this.#groups.touch(mailbox);
    await home.partition.acknowledge(home.place, position.at);
  }

  depth(mailbox: Mailbox): number {
    const place = this.#layout.homeOf(mailbox)?.place;
    return place ? place.waiting + place.gaps.length : 0;
  }

  *mailboxes(): Iterable<Mailbox> {
    for (const { place } of this.#layout.homes()) yield place.mailbox;
  }

  drop(mailbox: Mailbox): Promise<void> {
    return this.#inTurn(async () => {
      if (!this.#layout.homeOf(mailbox)) return;
      await this.#layout.drop(mailbox);
      this.#groups.drop(mailbox);
    });
  }

  journal(tenant: string, from: number): AsyncIterable<LogRecord[]> {
    return readJournal(this.#guarded, this.#layout.holding(tenant), tenant, from);
  }

  async trim(before: number): Promise<void> {
    const { client } = this.parts;
    const { partitions } = this.#layout;
    await this.#inTurn(async () => {
      await this.#indexer.sync();
      const recent = await client.offsetsAt(partitions, Math.max(0, Math.ceil(before)));
      for (const [n, partition] of partitions.entries()) {
        await partition.checkpoint();
        const firstRecent = recent[n] as number;
        const keep = Math.min(partition.end, partition.backlog.lowest, firstRecent < 0 ? partition.end : firstRecent);
        if (keep > partition.start) {
          await client.deleteBelow(partition, keep);
          partition.start = keep;
        }
        await partition.lists.forgetBelow(partition.start);
      }
    });
    this.#groups.refresh();
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    clearTimeout(this.#timer);
    // An attempt to reconnect may hold the turn.
    if (this.outage) this.parts.client.disconnect();
    try {
      await this.#writer.inTurn(async () => {
        for (const partition of this.#layout.partitions) await partition.checkpoint();
      });
    } finally {
      this.parts.client.disconnect();
      await this.#groups.close();
    }
  }

  /** Like `BrokerHealth.call`, without its deadline: each request has one, and a turn must never be left running. */
  async #guard<T>(work: () => Promise<T>): Promise<T> {
    if (this.outage) throw new BusLogUnavailable(this.outage);
    try {
      return await work();
    } catch (error) {
      if (error instanceof BusError) throw error;
      if (this.outage || this.#closed) throw this.parts.health.unavailable(error);
      const unavailable = this.parts.health.down(error);
      this.parts.client.disconnect();
      this.#watchIn(0);
      throw unavailable;
    }
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    if (this.outage) return Promise.reject(new BusLogUnavailable(this.outage));
    return this.#writer.inTurn(() => this.#guard(work));
  }

  #watchIn(ms: number): void {
    clearTimeout(this.#timer);
    if (this.#closed) return;
    this.#timer = setTimeout(async () => {
      await this.#writer.inTurn(() => (this.outage ? this.#recover() : this.#watch()));
      this.#watchIn(this.outage ? RECONNECT_MS : WATCH_MS);
    }, ms).unref();
  }

  async #watch(): Promise<void> {
    const topics = new Set(this.#layout.partitions.map(({ topic }) => topic));
    await this.#guard(async () => {
      await this.parts.client.locate([...topics]);
      await this.#indexer.sync();
    }).catch(() => {});
  }

  /** Appends that failed may have been stored all the same, so the outage ends only once they are indexed. */
  async #recover(): Promise<void> {
    if (this.#closed) return;
    try {
      this.#facts = await this.parts.reconnect();
      await this.#indexer.sync();
      this.parts.health.up();
    } catch (error) {
      this.parts.health.down(error);
      this.parts.client.disconnect();
    }
  }
}

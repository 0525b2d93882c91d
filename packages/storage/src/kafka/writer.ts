// One round of produce requests is under way at a time, and carries all that waited meanwhile. Kafka serves a
// connection's requests one by one anyway, and this way order needs no sequence numbers and nothing is ever resent.
// Work that must not overlap an append, such as a drop or a trim, takes its turn in the same queue.
import { BusError, KIB } from "@agentbus/protocol";
import { encodeBatch } from "../broker/batch.ts";
import type { LogRecord } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";
import { mayExceed } from "../record-codec.ts";
import type { KafkaClient } from "./client.ts";
import type { Indexer } from "./indexer.ts";
import type { Layout } from "./layout.ts";
import type { Partition } from "./partition.ts";
import { BATCH_OVERHEAD_BYTES, type OutgoingRecord, RECORD_OVERHEAD_BYTES } from "./produce-request.ts";
import type { Appended } from "./reader.ts";
import { listOf, type RecipientList } from "./recipient-lists.ts";

interface Outgoing extends OutgoingRecord {
  readonly record: LogRecord;
  /** As it is stored, with stand-ins for long lists. */
  readonly short: LogRecord;
  readonly lists: readonly RecipientList[];
  readonly partition: Partition;
  readonly bytes: number;
}

interface Append {
  readonly items: readonly Outgoing[];
  taken: number;
  resolve(): void;
  reject(error: unknown): void;
}

interface WriterParts {
  readonly client: KafkaClient;
  readonly layout: Layout;
  readonly indexer: Indexer;
  maxBatchBytes(): number;
  /** Runs work that needs the broker, and turns its failure into an outage. */
  guard(work: () => Promise<void>): Promise<void>;
  onAppended(partition: Partition, records: Appended[]): void;
  onCreated(mailbox: Mailbox): void;
}

/** A reader that wants one record must fetch its whole batch, so batches stay well below Kafka's limit. */
const BATCH_BYTES = 512 * KIB;

export class Writer {
  readonly #queue: (Append | (() => Promise<void>))[] = [];
  #running = false;

  constructor(private readonly parts: WriterParts) {}

  append(records: readonly LogRecord[]): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#enqueue({ items: records.map((record) => this.#encode(record)), taken: 0, resolve, reject });
    });
  }

  checkSize(record: LogRecord): void {
    if (mayExceed(record, this.parts.maxBatchBytes())) this.#encode(record);
  }

  /** Runs `work` after all earlier appends and before all later ones. */
  inTurn(work: () => Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => this.#enqueue(() => work().then(resolve, reject)));
  }

  #enqueue(job: Append | (() => Promise<void>)): void {
    this.#queue.push(job);
    if (this.#running) return;
    this.#running = true;
    queueMicrotask(() => void this.#run());
  }

  async #run(): Promise<void> {
    for (let job = this.#queue[0]; job; job = this.#queue[0]) {
      if (typeof job === "function") {
        this.#queue.shift();
        await job();
      } else await this.#round();
    }
    this.#running = false;
  }

  #encode(record: LogRecord): Outgoing {
    const { tenant, mailboxes, settled = [] } = record;
    const [waiting, done] = [listOf(tenant, mailboxes), listOf(tenant, settled)];
    const lists = [waiting, done].filter((list) => list !== undefined);
    const short =
      lists.length === 0
        ? record
        : { ...record, mailboxes: waiting ? [waiting.standIn] : mailboxes, settled: done ? [done.standIn] : settled };
    const [key, value] = [Buffer.from(`${tenant}:${record.target}`), encodeBatch([short])];
    const partition = this.parts.layout.partitionOf(record);
    const bytes = key.length + value.length + RECORD_OVERHEAD_BYTES;
    if (bytes + BATCH_OVERHEAD_BYTES > this.parts.maxBatchBytes()) {
      throw new BusError(
        "too_large",
        `a message of ${bytes} bytes is over Kafka's limit of ${this.parts.maxBatchBytes()}: ` +
          "send less, or raise max.message.bytes on the hub's topics and restart the hub",
      );
    }
    return { record, short, lists, partition, bytes, key, value, time: Math.floor(record.time) };
  }

  /** Takes records in order until a partition's batch is full. The last append may be left part taken. */
  #take(): { batches: Map<Partition, Outgoing[]>; appends: Append[] } {
    const limit = Math.min(BATCH_BYTES, this.parts.maxBatchBytes() - BATCH_OVERHEAD_BYTES);
    const batches = new Map<Partition, Outgoing[]>();
    const sizes = new Map<Partition, number>();
    const appends: Append[] = [];
    for (const job of this.#queue) {
      if (typeof job === "function") break;
      appends.push(job);
      for (let item = job.items[job.taken]; item; item = job.items[++job.taken]) {
        const batch = batches.get(item.partition);
        const size = (sizes.get(item.partition) ?? 0) + item.bytes;
        if (batch && size > limit) return { batches, appends };
        sizes.set(item.partition, size);
        if (batch) batch.push(item);
        else batches.set(item.partition, [item]);
      }
    }
    return { batches, appends };
  }

  async #round(): Promise<void> {
    const { batches, appends } = this.#take();
    try {
      await this.parts.guard(() => this.#send([...batches]));
      const finished = appends.filter(({ items, taken }) => taken === items.length);
      this.#queue.splice(0, finished.length);
      for (const { resolve } of finished) resolve();
    } catch (error) {
      this.#queue.splice(0, appends.length);
      for (const { reject } of appends) reject(error);
    }
  }

  async #send(batches: [Partition, Outgoing[]][]): Promise<void> {
    const { client, indexer, onAppended } = this.parts;
    const prepared = await Promise.allSettled(batches.map(([partition, items]) => this.#prepare(partition, items)));
    for (const outcome of prepared) if (outcome.status === "rejected") throw outcome.reason;
    const firstOffsets = await client.produce(
      batches.map(([{ topic, index }, items]) => ({ topic, index, records: items })),
    );
    for (const [n, [partition, items]] of batches.entries()) {
      const first = firstOffsets[n] as number;
      await indexer.reach(partition, first);
      const appended = items.map(({ record: { stamp, time, body, mailboxes }, short }, delta): Appended => {
        const offset = first + delta;
        partition.lists.noteUse(short.settled ?? [], offset);
        partition.accept(offset, short.mailboxes, mailboxes);
        return { offset, stamp, time, body, bytes: Buffer.byteLength(body) };
      });
      onAppended(partition, appended);
    }
  }

  /** Stores what a start after a crash would need in order to make sense of these records. */
  async #prepare(partition: Partition, items: readonly Outgoing[]): Promise<void> {
    const fresh = new Map<string, Mailbox>();
    const { places } = partition.backlog;
    for (const { record } of items) {
      for (const mailbox of record.mailboxes) if (!places.has(mailbox.key)) fresh.set(mailbox.key, mailbox);
    }
    if (fresh.size > 0) await this.parts.layout.create(partition, [...fresh.values()]);
    for (const mailbox of fresh.values()) this.parts.onCreated(mailbox);
    const lists = items.flatMap((item) => item.lists);
    await partition.lists.store(lists, partition.end);
  }
}

import { setImmediate as nextTurn } from "node:timers/promises";
import type { Durability } from "@agentbus/protocol";
import type { Batch } from "../broker/batch.ts";
import type { BusLog, Entry, LogRecord, ReadOptions } from "../bus-log.ts";
import { type Mailbox, mailboxOfKey } from "../mailbox.ts";
import type { Database, Write } from "../sqlite/database.ts";
import type { FrameWriter } from "../sqlite/frames.ts";
import { reclaim, removeSpentFiles } from "../sqlite/reclaim.ts";
import { PositionQueue } from "./position-queue.ts";
import { packSegments, SEGMENT_RECORDS, Segments, segmentOf } from "./segments.ts";

// A commit writes two rows however many records and mailboxes it has: the bodies (`segments`), and which mailbox got
// which of them (`deliveries`). A mailbox's own row holds only how far it has acknowledged. The queues live in memory
// and are rebuilt from `deliveries`, whose rows go as soon as all their entries are acknowledged. So starting takes
// time in proportion to unread mail, and a segment with no such row can be trimmed.

const ON_DISK: Durability = {
  survives_restart: true,
  survives_power_loss: true,
  failover: false,
  summary: "Synced to this machine's disk before each reply.",
};

const IN_MEMORY: Durability = {
  survives_restart: false,
  survives_power_loss: false,
  failover: false,
  summary: "Held in memory: nothing survives a restart.",
};

interface Queue {
  readonly id: number;
  readonly mailbox: Mailbox;
  readonly positions: PositionQueue;
  acked: number;
  dropped: boolean;
}

interface WrittenSegment {
  readonly id: number;
  readonly records: readonly LogRecord[];
  readonly indexes: ReadonlyMap<Queue, number[]>;
}

interface Gathering {
  readonly records: LogRecord[];
  readonly stored: Promise<void>;
}

export class EmbeddedLog implements BusLog<number> {
  readonly durability: Durability;
  readonly #segments: Segments;
  readonly #queues = new Map<string, Queue>();
  /** For each segment with unacknowledged entries, how many. */
  readonly #unacked = new Map<number, number>();
  // Changes that memory already shows, for the next batch. One that fails puts them back.
  #changedQueues = new Set<Queue>();
  #finishedSegments = new Set<number>();
  #gathering: Gathering | undefined;
  #lastQueueId = 0;
  #lastSegmentId = 0;
  #lastPublishedId = 0;

  constructor(private readonly database: Database) {
    this.durability = database.tables.files ? ON_DISK : IN_MEMORY;
    this.#segments = new Segments(database);
    database.use(() => this.#restore());
  }

  get outage(): string | undefined {
    return this.database.outage;
  }

  #restore(): void {
    const { sql } = this.database;
    const byId = new Map<number, Queue>();
    this.#lastSegmentId = sql
      .prepare("SELECT max(last_segment, (SELECT coalesce(max(id), 0) FROM segments)) FROM trimmed")
      .pluck()
      .get() as number;
    for (const [id, key, acked] of sql.prepare<[], [number, string, number]>("SELECT * FROM mailboxes").raw().all()) {
      const queue = { id, mailbox: mailboxOfKey(key), positions: new PositionQueue(), acked, dropped: false };
      byId.set(id, queue);
      this.#queues.set(key, queue);
      this.#lastQueueId = Math.max(this.#lastQueueId, id);
    }
    for (const [segment, text] of sql.prepare<[], [number, string]>("SELECT * FROM deliveries").raw().iterate()) {
      let unacked = 0;
      for (const [queueId, indexes] of JSON.parse(text) as [number, number[]][]) {
        // A dropped mailbox's id must not be used again while a row still names it.
        this.#lastQueueId = Math.max(this.#lastQueueId, queueId);
        unacked += this.#enqueue(byId.get(queueId), segment, indexes);
      }
      this.#count(segment, unacked);
    }
    this.#lastPublishedId = this.#lastSegmentId;
  }

  #enqueue(queue: Queue | undefined, segment: number, indexes: readonly number[]): number {
    if (!queue || queue.dropped) return 0;
    const before = queue.positions.length;
    for (const index of indexes) {
      const position = segment * SEGMENT_RECORDS + index;
      if (position > queue.acked) queue.positions.push(position);
    }
    return queue.positions.length - before;
  }

  /** Notes how many of a segment's entries are unacknowledged. */
  #count(segment: number, unacked: number): void {
    if (unacked > 0) {
      this.#unacked.set(segment, unacked);
      return;
    }
    this.#unacked.delete(segment);
    this.#segments.forget(segment);
    this.#finishedSegments.add(segment);
  }

  #queueFor(mailbox: Mailbox): Queue {
    let queue = this.#queues.get(mailbox.key);
    if (!queue) {
      queue = { id: ++this.#lastQueueId, mailbox, positions: new PositionQueue(), acked: 0, dropped: false };
      this.#queues.set(mailbox.key, queue);
      this.#changedQueues.add(queue);
    }
    return queue;
  }

  append(records: readonly LogRecord[]): Promise<void> {
    const gathering = this.#nextWrite(false);
    for (const record of records) gathering.records.push(record);
    return gathering.stored;
  }

  #nextWrite(unhurried: boolean): Gathering {
    if (!this.#gathering || !this.database.isGathering(this.#gathering.stored)) {
      const records: LogRecord[] = [];
      this.#gathering = { records, stored: this.database.write(this.#writeOf(records), unhurried) };
    } else if (!unhurried) this.database.hurry();
    return this.#gathering;
  }

  hurry(): void {
    this.database.hurry();
  }

  #writeOf(records: readonly LogRecord[]): Write {
    let written: WrittenSegment[] = [];
    let queues: Iterable<Queue> = [];
    let finished: Iterable<number> = [];
    return {
      addTo: (frame) => {
        const { changes } = frame;
        written = packSegments(records).map((packed) => this.#add(frame, packed));
        [queues, finished] = [this.#changedQueues, this.#finishedSegments];
        [this.#changedQueues, this.#finishedSegments] = [new Set(), new Set()];
        for (const { id, mailbox, acked, dropped } of queues) {
          if (dropped) changes.droppedMailboxes.push(id);
          else changes.mailboxes.push([id, mailbox.key, acked]);
        }
        changes.finishedSegments = [...finished];
      },
      settled: (isStored) => {
        if (isStored) for (const segment of written) this.#publish(segment);
        else {
          for (const queue of queues) this.#changedQueues.add(queue);
          for (const segment of finished) this.#finishedSegments.add(segment);
        }
      },
    };
  }

  #add(frame: FrameWriter, batch: Batch): WrittenSegment {
    const { records } = batch;
    const id = ++this.#lastSegmentId;
    const indexes = new Map<Queue, number[]>();
    records.forEach(({ mailboxes }, index) => {
      for (const mailbox of mailboxes) {
        const queue = this.#queueFor(mailbox);
        const own = indexes.get(queue);
        if (own) own.push(index);
        else indexes.set(queue, [index]);
      }
    });
    this.#segments.add(frame, id, batch);
    if (indexes.size > 0) {
      frame.changes.deliveries.push([id, JSON.stringify([...indexes].map(([{ id }, own]) => [id, own]))]);
    }
    return { id, records, indexes };
  }

  /** Lets readers see a segment. That waits for the sync, so that no cursor runs ahead of stored data. */
  #publish({ id, records, indexes }: WrittenSegment): void {
    this.#lastPublishedId = id;
    if (indexes.size === 0) return;
    this.#segments.remember(id, records);
    let unacked = 0;
    for (const [queue, own] of indexes) unacked += this.#enqueue(queue, id, own);
    this.#count(id, unacked);
  }

  async read(mailbox: Mailbox, { after, limit, maxBytes }: ReadOptions<number>): Promise<Entry<number>[]> {
    const entries: Entry<number>[] = [];
    let bytes = 0;
    for (const position of this.#queues.get(mailbox.key)?.positions.slice(after, limit) ?? []) {
      const entry = this.#segments.entryAt(position);
      entries.push(entry);
      if (entry.type === "record") bytes += entry.bytes;
      if (bytes >= maxBytes) break;
    }
    return entries;
  }

  ack(mailbox: Mailbox, position: number, unhurried = false): Promise<void> {
    const queue = this.#queues.get(mailbox.key);
    if (queue && position > queue.acked) {
      queue.acked = position;
      this.#remove(queue, position);
    }
    return this.#nextWrite(unhurried).stored;
  }

  #remove(queue: Queue, last: number): void {
    const removed = queue.positions.removeThrough(last);
    for (let start = 0, end = 0; start < removed.length; start = end) {
      const segment = segmentOf(removed[start] as number);
      while (end < removed.length && segmentOf(removed[end] as number) === segment) end++;
      this.#count(segment, (this.#unacked.get(segment) ?? 0) - (end - start));
    }
    this.#changedQueues.add(queue);
  }

  depth(mailbox: Mailbox): number {
    return this.#queues.get(mailbox.key)?.positions.length ?? 0;
  }

  mailboxes(): Iterable<Mailbox> {
    return [...this.#queues.values()].map(({ mailbox }) => mailbox);
  }

  drop(mailbox: Mailbox): Promise<void> {
    const queue = this.#queues.get(mailbox.key);
    if (queue) {
      queue.dropped = true;
      this.#queues.delete(mailbox.key);
      this.#remove(queue, Number.POSITIVE_INFINITY);
    }
    return this.append([]);
  }

  async *journal(tenant: string, from: number): AsyncGenerator<LogRecord[]> {
    for (const page of this.#segments.journal(tenant, from, this.#lastPublishedId)) {
      yield page;
      await nextTurn();
    }
  }

  forget(tenant: string): Promise<void> {
    return this.trim(Number.MAX_SAFE_INTEGER, tenant);
  }

  async trim(before: number, tenant?: string): Promise<void> {
    // Acks that cannot be stored must not stop the trimming that would make room for them.
    if (this.#finishedSegments.size > 0 || this.database.isSyncing) await this.append([]).catch(() => {});
    await this.#segments.trim(before, tenant).catch(() => {
      if (tenant === undefined) removeSpentFiles(this.database, before);
      return this.#segments.trim(before, tenant);
    });
    await reclaim(this.database);
  }

  close(): Promise<void> {
    return this.database.close();
  }
}

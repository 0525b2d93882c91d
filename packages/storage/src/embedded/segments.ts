import { setImmediate as nextTurn } from "node:timers/promises";
import { KIB, MIB } from "@agentbus/protocol";
import type { Statement } from "better-sqlite3";
import { type Batch, batchesOf, MAX_BATCH_RECORDS } from "../broker/batch.ts";
import type { Entry, LogRecord } from "../bus-log.ts";
import { decodeEntry, decodeRecord, recordEntry, recordsWriter, splitRecords } from "../record-codec.ts";
import type { Database } from "../sqlite/database.ts";
import type { FrameWriter } from "../sqlite/frames.ts";

/** A position is `segment * SEGMENT_RECORDS + index`. */
export const SEGMENT_RECORDS = MAX_BATCH_RECORDS;

const SEGMENT_CHARACTERS = 96 * KIB;
const CACHE_BYTES = 16 * MIB;
const ENTRY_OVERHEAD_BYTES = 200;
const JOURNAL_PAGE_BYTES = MIB;
const TRIM_SEGMENTS = 200;

export const segmentOf = (position: number): number => Math.floor(position / SEGMENT_RECORDS);

export const packSegments = (records: readonly LogRecord[]): Batch[] =>
  batchesOf(records, Number.POSITIVE_INFINITY, SEGMENT_CHARACTERS);

/** A segment in memory. One from disk is decoded an entry at a time: a mailbox may have only one of its records. */
interface Cached {
  entries: (Entry<number> | undefined)[];
  stored?: { newest: number; records: Buffer[] };
  bytes: number;
}

/** A row holds its records, or says where in a log file they are. */
type Row = { id: number; newest: number } & (
  | { records: Buffer }
  | { records: null; file: number; start: number; bytes: number }
);

const ROW = "id, newest, file, start, bytes, CAST(records AS BLOB) AS records";

/** The bodies: records that were committed together share a segment, and the segments in use are kept in memory. */
export class Segments {
  readonly #cache = new Map<number, Cached>();
  #cachedBytes = 0;
  readonly #load: Statement<[number], Row>;
  readonly #since: Statement<[string, number, number], Row>;

  constructor(private readonly database: Database) {
    const { sql } = database;
    this.#load = sql.prepare(`SELECT ${ROW} FROM segments WHERE id = ?`);
    this.#since = sql.prepare(
      `SELECT ${ROW} FROM segments WHERE tenant = ? AND (newest, id) > (?, ?) ORDER BY newest, id`,
    );
  }

  add(frame: FrameWriter, id: number, { tenant, time, records }: Batch): void {
    const place = frame.addRecords(...recordsWriter(records));
    frame.changes.segments.push([id, tenant, time, ...place]);
  }

  #bytesOf(row: Row): Buffer {
    return row.records ?? this.database.tables.files?.read(row.file, row.start, row.bytes) ?? Buffer.alloc(0);
  }

  /** Keeps a segment that was just written, so that waiting readers are served from memory. */
  remember(id: number, records: readonly LogRecord[]): void {
    const entries = records.map((record, index) => recordEntry(record, id * SEGMENT_RECORDS + index));
    this.#keep(id, { entries, bytes: records.reduce((sum, { body }) => sum + body.length + ENTRY_OVERHEAD_BYTES, 0) });
  }

  forget(id: number): void {
    const cached = this.#cache.get(id);
    if (!cached) return;
    this.#cache.delete(id);
    this.#cachedBytes -= cached.bytes;
    // A Map's outgrown tables keep their values until a full collection, which would make old garbage of every body.
    [cached.entries, cached.stored] = [[], undefined];
  }

  entryAt(position: number): Entry<number> {
    const [id, index] = [segmentOf(position), position % SEGMENT_RECORDS];
    const { entries, stored } = this.#cache.get(id) ?? this.#keep(id, this.#read(id));
    // Damage can swallow a separator, and with it the place of every later record.
    entries[index] ??= decodeEntry(stored?.records[index] ?? Buffer.alloc(0), position, {
      place: position,
      time: stored?.newest ?? 0,
    });
    return entries[index];
  }

  #read(id: number): Cached {
    const row = this.database.use(() => this.#load.get(id)) ?? { id, newest: 0, records: Buffer.alloc(0) };
    const records = this.database.use(() => this.#bytesOf(row));
    const stored = { newest: row.newest, records: splitRecords(records) };
    return { entries: [], stored, bytes: 2 * records.length + stored.records.length * ENTRY_OVERHEAD_BYTES };
  }

  #keep(id: number, cached: Cached): Cached {
    for (const oldest of this.#cache.keys()) {
      if (this.#cachedBytes < CACHE_BYTES) break;
      this.forget(oldest);
    }
    this.#cache.set(id, cached);
    this.#cachedBytes += cached.bytes;
    return cached;
  }

  /** A tenant's records from `from` on, in the segments up to `lastId`. The first pages are small, for quick look-ups. */
  *journal(tenant: string, from: number, lastId: number): Generator<LogRecord[]> {
    let [newest, id] = [from, 0];
    for (let pageBytes = KIB, more = true; more; pageBytes = Math.min(pageBytes * 4, JOURNAL_PAGE_BYTES)) {
      const parts: Buffer[] = [];
      let bytes = 0;
      more = false;
      this.database.use(() => {
        for (const row of this.#since.iterate(tenant, newest, id)) {
          ({ newest, id } = row);
          if (id > lastId) continue;
          const records = this.#bytesOf(row);
          parts.push(...splitRecords(records));
          bytes += records.length;
          more = bytes >= pageBytes;
          if (more) break;
        }
      });
      yield parts
        .map(decodeRecord)
        .filter((record): record is LogRecord => record !== undefined && record.time >= from);
    }
  }

  /** Deletes the segments from before this time that hold nothing unread, a few at a time so that calls keep moving. */
  async trim(before: number, only?: string): Promise<void> {
    const { sql } = this.database;
    const nextTenant = sql
      .prepare<[string], string | null>("SELECT min(tenant) FROM segments WHERE tenant > ?")
      .pluck();
    const remove = sql.prepare<[number]>("DELETE FROM segments WHERE id = ?");
    const old = sql.prepare<[string, number, number, number], { id: number; newest: number; unread: number }>(`
      SELECT id, newest, EXISTS (SELECT 1 FROM deliveries WHERE segment = id) AS unread FROM segments
      WHERE tenant = ? AND (newest, id) > (?, ?) AND newest < ? ORDER BY newest, id LIMIT ${TRIM_SEGMENTS}`);
    const tenantAfter = (tenant: string): string | null | undefined => this.database.use(() => nextTenant.get(tenant));
    for (let tenant = only ?? tenantAfter(""); tenant; tenant = only ? null : tenantAfter(tenant)) {
      for (let last: { id: number; newest: number } | undefined = { id: 0, newest: 0 }; last; ) {
        const after: [string, number, number] = [tenant, last.newest, last.id];
        const rows = this.database.use(() => old.all(...after, before));
        const finished = rows.filter(({ unread }) => !unread);
        if (finished.length === 0) await nextTurn();
        else await this.database.tidy(() => finished.map(({ id }) => remove.run(id)));
        last = rows.at(-1);
      }
    }
  }
}

import { setImmediate as nextTurn } from "node:timers/promises";
import { KIB, MIB } from "@agentbus/protocol";
import type { Statement } from "better-sqlite3";
import type { Entry, LogRecord } from "../bus-log.ts";
import { decodeEntry, decodeRecord, encodeRecord, recordEntry } from "../record-codec.ts";
import type { Database } from "../sqlite/database.ts";

/** A position is `segment * SEGMENT_RECORDS + index`. This number is part of the stored format. */
export const SEGMENT_RECORDS = 256;

const SEGMENT_BYTES = 96 * KIB;
const CACHE_BYTES = 16 * MIB;
const ENTRY_OVERHEAD_BYTES = 200;
const JOURNAL_PAGE_BYTES = MIB;
const TRIM_SEGMENTS = 200;
const RECORD_SEPARATOR = "\u001e";

export const segmentOf = (position: number): number => Math.floor(position / SEGMENT_RECORDS);

/** Splits records into runs that fit a segment, each of one tenant. */
export function packSegments(records: readonly LogRecord[]): LogRecord[][] {
  const packed: LogRecord[][] = [];
  const open = new Map<string, { records: LogRecord[]; bytes: number }>();
  for (const record of records) {
    let segment = open.get(record.tenant);
    if (!segment || segment.records.length === SEGMENT_RECORDS || segment.bytes >= SEGMENT_BYTES) {
      segment = { records: [], bytes: 0 };
      open.set(record.tenant, segment);
      packed.push(segment.records);
    }
    segment.records.push(record);
    segment.bytes += record.body.length;
  }
  return packed;
}

/** The bodies: records that were committed together share a row, and the rows in use are kept in memory. */
export class Segments {
  readonly #cache = new Map<number, { entries: Entry<number>[]; bytes: number }>();
  #cachedBytes = 0;
  readonly #insert: Statement<[number, string, number, string]>;
  readonly #load: Statement<[number], { newest: number; records: string | Buffer }>;
  readonly #since: Statement<[string, number, number], { id: number; newest: number; records: string | Buffer }>;

  constructor(private readonly database: Database) {
    const { sql } = database;
    this.#insert = sql.prepare("INSERT INTO segments VALUES (?, ?, ?, ?)");
    this.#load = sql.prepare("SELECT newest, records FROM segments WHERE id = ?");
    this.#since = sql.prepare(
      "SELECT id, newest, records FROM segments WHERE tenant = ? AND (newest, id) > (?, ?) ORDER BY newest, id",
    );
  }

  /** Call inside a transaction. */
  insert(id: number, records: readonly LogRecord[]): void {
    const newest = records.reduce((latest, { time }) => Math.max(latest, time), 0);
    const { tenant } = records[0] as LogRecord;
    this.#insert.run(id, tenant, newest, records.map(encodeRecord).join(RECORD_SEPARATOR));
  }

  /** Keeps a segment that was just written, so that waiting readers are served from memory. */
  remember(id: number, records: readonly LogRecord[]): void {
    this.#keep(
      id,
      records.map((record, index) => recordEntry(record, id * SEGMENT_RECORDS + index)),
    );
  }

  forget(id: number): void {
    this.#cachedBytes -= this.#cache.get(id)?.bytes ?? 0;
    this.#cache.delete(id);
  }

  entryAt(position: number): Entry<number> {
    const id = segmentOf(position);
    const entries = this.#cache.get(id)?.entries ?? this.#keep(id, this.#decode(id));
    // Damage can swallow a separator, and with it the place of every later record.
    return entries[position % SEGMENT_RECORDS] ?? decodeEntry("", position, { place: position, time: 0 });
  }

  #decode(id: number): Entry<number>[] {
    const { newest = 0, records = "" } = this.#load.get(id) ?? {};
    return String(records)
      .split(RECORD_SEPARATOR)
      .map((text, index) => {
        const position = id * SEGMENT_RECORDS + index;
        return decodeEntry(text, position, { place: position, time: newest });
      });
  }

  #keep(id: number, entries: Entry<number>[]): Entry<number>[] {
    for (const oldest of this.#cache.keys()) {
      if (this.#cachedBytes < CACHE_BYTES) break;
      this.forget(oldest);
    }
    let bytes = 0;
    for (const entry of entries) bytes += ENTRY_OVERHEAD_BYTES + (entry.type === "record" ? entry.bytes : 0);
    this.#cache.set(id, { entries, bytes });
    this.#cachedBytes += bytes;
    return entries;
  }

  /** A tenant's records from `from` on, in the segments up to `lastId`. The first pages are small, for quick look-ups. */
  *journal(tenant: string, from: number, lastId: number): Generator<LogRecord[]> {
    let [newest, id] = [from, 0];
    for (let pageBytes = KIB, more = true; more; pageBytes = Math.min(pageBytes * 4, JOURNAL_PAGE_BYTES)) {
      const texts: string[] = [];
      let bytes = 0;
      more = false;
      for (const row of this.#since.iterate(tenant, newest, id)) {
        ({ newest, id } = row);
        if (id > lastId) continue;
        texts.push(...String(row.records).split(RECORD_SEPARATOR));
        bytes += row.records.length;
        more = bytes >= pageBytes;
        if (more) break;
      }
      yield texts
        .map(decodeRecord)
        .filter((record): record is LogRecord => record !== undefined && record.time >= from);
    }
  }

  /** Deletes the segments from before this time that hold nothing unread, a few at a time so that calls keep moving. */
  async trim(before: number): Promise<void> {
    const { sql } = this.database;
    const nextTenant = sql
      .prepare<[string], string | null>("SELECT min(tenant) FROM segments WHERE tenant > ?")
      .pluck();
    const remove = sql.prepare<[number]>("DELETE FROM segments WHERE id = ?");
    const old = sql.prepare<[string, number, number, number], { id: number; newest: number; unread: number }>(`
      SELECT id, newest, EXISTS (SELECT 1 FROM deliveries WHERE segment = id) AS unread FROM segments
      WHERE tenant = ? AND (newest, id) > (?, ?) AND newest < ? ORDER BY newest, id LIMIT ${TRIM_SEGMENTS}`);
    for (let tenant = nextTenant.get(""); tenant; tenant = nextTenant.get(tenant)) {
      for (let last: { id: number; newest: number } | undefined = { id: 0, newest: 0 }; last; ) {
        const rows = old.all(tenant, last.newest, last.id, before);
        const finished = rows.filter(({ unread }) => !unread);
        if (finished.length === 0) await nextTurn();
        else await this.database.write({ run: () => finished.map(({ id }) => remove.run(id)) });
        last = rows.at(-1);
      }
    }
  }
}

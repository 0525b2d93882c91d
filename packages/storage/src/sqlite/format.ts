import type { Database as Sql } from "better-sqlite3";

export const FORMAT_VERSION = 1;

// `state` and `expiries` are the state store. The embedded log has `segments` (records that were committed together),
// `deliveries` (which mailbox has yet to acknowledge which of them) and `mailboxes`. A segment's bytes are where its
// commit put them, in a log file, until `records` takes them over. `log_place` is how much of the log all this shows.
// `trimmed` keeps a segment's id from being used again: a power cut can undo a trim, and bring the first one back.
export const SCHEMA = `
  CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires INTEGER) WITHOUT ROWID;
  CREATE TABLE expiries (due INTEGER PRIMARY KEY, keys TEXT NOT NULL);
  CREATE TABLE segments (
    id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, newest INTEGER NOT NULL,
    file INTEGER, start INTEGER, bytes INTEGER NOT NULL, records BLOB);
  CREATE INDEX segments_by_time ON segments (tenant, newest);
  CREATE TABLE deliveries (segment INTEGER PRIMARY KEY, indexes_by_mailbox TEXT NOT NULL);
  CREATE TABLE mailboxes (id INTEGER PRIMARY KEY, key TEXT NOT NULL, acked INTEGER NOT NULL);
  CREATE TABLE log_place (series INTEGER NOT NULL, file INTEGER NOT NULL, end INTEGER NOT NULL);
  CREATE TABLE files_in_use (file INTEGER PRIMARY KEY, first_segment INTEGER, last_segment INTEGER, bytes INTEGER);
  CREATE TABLE trimmed (last_segment INTEGER NOT NULL);
  CREATE TRIGGER segment_trimmed AFTER DELETE ON segments BEGIN
    UPDATE files_in_use SET bytes = bytes - old.bytes WHERE file = old.file;
    DELETE FROM files_in_use WHERE file = old.file AND bytes = 0;
    UPDATE trimmed SET last_segment = max(last_segment, old.id);
  END;
  INSERT INTO log_place VALUES (0, 0, 0);
  INSERT INTO trimmed VALUES (0);`;

/** Gives a database log files of its own, so that those of one that was wiped or replaced are never taken for them. */
export const START_SERIES = "UPDATE log_place SET series = random() & 0xffffffff, file = 1, end = 0";

/** What one commit does to the tables. Its JSON is part of the stored format. */
export interface Changes {
  /** With a value of `null` the key is deleted. */
  state: [key: string, value: string | null, expires?: number][];
  /** `start` counts from the commit's first byte of records. */
  segments: [id: number, tenant: string, newest: number, start: number, bytes: number][];
  deliveries: [segment: number, indexesByMailbox: string][];
  mailboxes: [id: number, key: string, acked: number][];
  droppedMailboxes: number[];
  finishedSegments: number[];
  /** The next frame starts a new file, however short this one is. */
  endsFile?: true;
}

export function noChanges(): Changes {
  return { state: [], segments: [], deliveries: [], mailboxes: [], droppedMailboxes: [], finishedSegments: [] };
}

/** A commit's records: their place in a log file, or for a database in memory the bytes themselves. */
export type RecordsAt = { file: number; start: number } | Buffer;

export type Apply = (changes: Changes, records: RecordsAt) => void;

export function applierFor(sql: Sql): Apply {
  const put = sql.prepare("INSERT OR REPLACE INTO state VALUES (?, ?, ?)");
  const remove = sql.prepare("DELETE FROM state WHERE key = ?");
  const putExpiry = sql.prepare(
    "INSERT INTO expiries VALUES (?, ?) ON CONFLICT DO UPDATE SET keys = keys || ',' || excluded.keys",
  );
  const putSegment = sql.prepare("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?)");
  const useFile = sql.prepare(`
    INSERT INTO files_in_use VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET last_segment = excluded.last_segment, bytes = bytes + excluded.bytes`);
  const putDeliveries = sql.prepare("INSERT INTO deliveries VALUES (?, ?)");
  const deleteDeliveries = sql.prepare("DELETE FROM deliveries WHERE segment = ?");
  const putMailbox = sql.prepare("INSERT OR REPLACE INTO mailboxes VALUES (?, ?, ?)");
  const deleteMailbox = sql.prepare("DELETE FROM mailboxes WHERE id = ?");

  function applyState(writes: Changes["state"]): void {
    // Every send writes a key that expires. One row for all those of a commit costs far less than an index.
    const expiring = new Map<number, string[]>();
    for (const [key, value, expires] of writes) {
      if (value === null) remove.run(key);
      else put.run(key, value, expires ?? null);
      if (value !== null && expires !== undefined && !expiring.get(expires)?.push(key)) expiring.set(expires, [key]);
    }
    for (const [due, keys] of expiring) putExpiry.run(Math.ceil(due), JSON.stringify(keys).slice(1, -1));
  }

  return (changes, at) => {
    applyState(changes.state);
    for (const [id, tenant, newest, start, bytes] of changes.segments) {
      if ("file" in at) {
        putSegment.run(id, tenant, newest, at.file, at.start + start, bytes, null);
        useFile.run(at.file, id, id, bytes);
      } else putSegment.run(id, tenant, newest, null, null, bytes, at.subarray(start, start + bytes));
    }
    for (const row of changes.deliveries) putDeliveries.run(row);
    for (const row of changes.mailboxes) putMailbox.run(row);
    for (const id of changes.droppedMailboxes) deleteMailbox.run(id);
    for (const segment of changes.finishedSegments) deleteDeliveries.run(segment);
  };
}

import { realpathSync } from "node:fs";
import { MIB } from "@agentbus/protocol";
import type { Database as Sql } from "better-sqlite3";
import type { Database } from "./database.ts";
import { type LogFiles, syncPath } from "./log-files.ts";

const VACUUM_PAGES = 1000;
const MOVE_BYTES = MIB;
/** A file goes once less than this share of it is segments, so that one unread message cannot keep a whole file. */
const LEAST_USE = 0.25;
const SMALLEST_TO_REPLACE = MIB / 2;

/** Moves the segments that are in a log file into their rows. Each step moves a few; none is left once it gives false. */
export function segmentMover(sql: Sql, files: LogFiles, file: number): () => boolean {
  const use = sql.prepare("SELECT first_segment, last_segment FROM files_in_use WHERE file = ?").raw().get(file);
  let [next, last] = (use ?? [0, -1]) as [number, number];
  const find = sql.prepare<number[], { id: number; start: number; bytes: number }>(
    "SELECT id, start, bytes FROM segments WHERE id BETWEEN ? AND ? AND file = ? ORDER BY id LIMIT 1",
  );
  const move = sql.prepare("UPDATE segments SET records = ?, file = NULL, start = NULL WHERE id = ?");
  return () => {
    for (let moved = 0; moved < MOVE_BYTES; ) {
      const segment = find.get(next, last, file);
      if (!segment) {
        sql.prepare("DELETE FROM files_in_use WHERE file = ?").run(file);
        return false;
      }
      move.run(files.read(file, segment.start, segment.bytes), segment.id);
      moved += segment.bytes;
      next = segment.id + 1;
    }
    return true;
  };
}

async function removeSparseFiles(database: Database, files: LogFiles): Promise<void> {
  const { sql, tables } = database;
  const findUse = sql.prepare<[number], number>("SELECT bytes FROM files_in_use WHERE file = ?").pluck();
  const bytesInUse = (file: number): number => database.use(() => findUse.get(file) ?? 0);
  const isSparse = (file: number): boolean => bytesInUse(file) <= files.sizeOf(file) * LEAST_USE;
  if (tables.place.end >= SMALLEST_TO_REPLACE && isSparse(tables.place.file)) {
    // If the disk is too full for that, removing the others makes room.
    await database.write({ addTo: ({ changes }) => (changes.endsFile = true) }).catch(() => {});
  }
  const sparse = files.list().filter((file) => file < tables.place.file && isSparse(file));
  // Those with the least to move go first, and each makes room for the next.
  for (const file of sparse.sort((one, other) => bytesInUse(one) - bytesInUse(other))) {
    const moveSome = database.use(() => segmentMover(sql, files, file));
    for (let more = true; more; ) {
      await database.tidy(() => {
        more = moveSome();
      });
    }
    // A backup may still name the file. It goes the next time.
    if (database.backups > 0) return;
    database.use(() => {
      tables.saveToDisk();
      files.remove(file);
    });
  }
}

/**
 * Deleting rows takes room. On a disk with none, the files whose segments are all acknowledged and from before this time
 * go ahead of their rows.
 */
export function removeSpentFiles(database: Database, before: number): void {
  const { sql, tables } = database;
  const { files } = tables;
  if (!files || database.backups > 0) return;
  database.use(() => {
    const isNeeded = sql.prepare(`
      SELECT 1 FROM log_place WHERE file <= @file UNION ALL
      SELECT 1 FROM files_in_use JOIN segments ON id BETWEEN first_segment AND last_segment
      WHERE files_in_use.file = @file AND (newest >= @before OR id IN (SELECT segment FROM deliveries))`);
    // No replay may start in them. A checkpoint would see to that, but it takes room too.
    syncPath(`${realpathSync(sql.name)}-wal`, "r+");
    for (const file of files.list()) if (!isNeeded.get({ file, before })) files.remove(file);
  });
}

async function vacuum(database: Database): Promise<void> {
  const { sql, tables } = database;
  const freePages = (): number => database.use(() => sql.pragma("freelist_count", { simple: true }) as number);
  let free = freePages();
  if (free < VACUUM_PAGES / 10) return;
  for (; free > 0; free = Math.min(free - VACUUM_PAGES, freePages())) {
    // better-sqlite3 never ends a backup whose source has shrunk below the pages that it has copied.
    if (database.backups > 0) return;
    await database.tidy(() => sql.exec(`PRAGMA incremental_vacuum(${VACUUM_PAGES})`));
  }
  database.use(() => tables.saveToDisk());
}

/** Hands the space of what was deleted back to the file system, a little at a time so that calls keep moving. */
export async function reclaim(database: Database): Promise<void> {
  const { files } = database.tables;
  database.relax();
  if (files) await removeSparseFiles(database, files);
  await vacuum(database);
}

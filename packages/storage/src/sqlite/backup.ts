import { createReadStream, createWriteStream, existsSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { BusError, errorMessage } from "@agentbus/protocol";
import Sqlite from "better-sqlite3";
import type { Database } from "./database.ts";
import { FORMAT_VERSION, START_SERIES } from "./format.ts";
import type { LogFiles } from "./log-files.ts";
import { segmentMover } from "./reclaim.ts";

// A backup is a copy of the database that holds every segment's records itself, and the home's other files in one more table.
//
// The hub's connection has the database to itself, so the copy is made through that connection, a few pages between
// one turn of the event loop and the next. SQLite applies the hub's commits to the pages already copied, so the copy
// is the database as of its last step. That step syncs the copy on the event loop, so it is synced on the thread pool
// all along, and little is left by then.

const STEP_PAGES = 64;
const MOST_UNSYNCED_PAGES = 2048;
const TABLE = "home_files";

export interface BackupOptions {
  readonly files: ReadonlyMap<string, Buffer>;
  /** Whether the disk can spare this many more bytes. */
  hasRoom(bytes: number): boolean;
  readonly signal: AbortSignal;
}

/** Writes a backup to the new file `path`, which only its owner can read. */
export async function writeBackup(database: Database, path: string, options: BackupOptions): Promise<void> {
  const { sql, tables } = database;
  const bytesInFiles = database.use(() => sql.prepare("SELECT total(bytes) FROM files_in_use").pluck().get() as number);
  const pageBytes = sql.pragma("page_size", { simple: true }) as number;
  const file = await open(path, "wx", 0o600);
  let syncing: Promise<unknown> | undefined;
  let syncFailure: unknown;
  let [syncedPages, lastTotal] = [0, Number.POSITIVE_INFINITY];
  const progress = ({ totalPages, remainingPages }: Sqlite.BackupMetadata): number => {
    options.signal.throwIfAborted();
    if (syncFailure) throw syncFailure;
    // SQLite copies nothing from a connection that has a transaction open.
    tables.save();
    requireRoom(options, remainingPages * pageBytes + bytesInFiles);
    const copied = totalPages - remainingPages;
    syncing ??= file
      .datasync()
      .catch((error) => (syncFailure = error))
      .finally(() => {
        [syncedPages, syncing] = [copied, undefined];
      });
    // It must also keep up with what the hub adds, or under load it would never end.
    const grown = Math.max(0, totalPages - lastTotal);
    lastTotal = totalPages;
    return copied - syncedPages > MOST_UNSYNCED_PAGES ? 0 : STEP_PAGES + grown;
  };
  database.backups++;
  try {
    tables.save();
    await sql.backup(path, { progress });
    await complete(path, tables.files as LogFiles, options);
    await file.sync();
  } finally {
    database.backups--;
    await syncing;
    await file.close();
  }
}

function requireRoom({ hasRoom }: BackupOptions, bytes: number): void {
  if (!hasRoom(bytes)) throw new Error(`the home's disk cannot spare ${bytes} bytes for the copy: free some space`);
}

/** Adds what is outside the database to its copy. */
async function complete(path: string, log: LogFiles, options: BackupOptions): Promise<void> {
  const copy = new Sqlite(path);
  try {
    copy.exec(
      `PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; CREATE TABLE ${TABLE} (name TEXT, content BLOB)`,
    );
    const insert = copy.prepare(`INSERT INTO ${TABLE} VALUES (?, ?)`);
    for (const file of options.files) insert.run(...file);
    for (const [file, bytes] of copy
      .prepare<[], [number, number]>("SELECT file, bytes FROM files_in_use")
      .raw()
      .all()) {
      requireRoom(options, bytes);
      const moveSome = copy.transaction(segmentMover(copy, log, file));
      while (moveSome()) await nextTurn(undefined, { signal: options.signal });
    }
  } finally {
    copy.close();
  }
}

/** Checks a backup, writes its database to `path`, and gives its other files. */
export async function unpackBackup(backup: string, path: string): Promise<Map<string, Buffer>> {
  if (!existsSync(backup))
    throw new BusError("not_found", `there is no file ${backup}: name one that \`agentbus backup\` made`);
  rmSync(path, { force: true });
  await pipeline(createReadStream(backup), createWriteStream(path, { mode: 0o600, flush: true }));
  const copy = new Sqlite(path);
  try {
    if ((copy.pragma("user_version", { simple: true }) as number) > FORMAT_VERSION) {
      throw new Error("a later AgentBus made it");
    }
    const files = new Map(copy.prepare<[], [string, Buffer]>(`SELECT name, content FROM ${TABLE}`).raw().all());
    if (copy.pragma("integrity_check(1)", { simple: true }) !== "ok") throw new Error("its database is damaged");
    copy.exec(`PRAGMA secure_delete = ON; DROP TABLE ${TABLE}; ${START_SERIES}`);
    return files;
  } catch (error) {
    throw new BusError(
      "invalid_request",
      `${backup} is not a sound backup (${errorMessage(error)}): name a whole file that \`agentbus backup\` made`,
    );
  } finally {
    copy.close();
  }
}

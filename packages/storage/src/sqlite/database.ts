import { closeSync, existsSync, fdatasync, fdatasyncSync, openSync, writeFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { errorMessage, KIB, MIB } from "@agentbus/protocol";
import Sqlite from "better-sqlite3";
import { BusLogUnavailable } from "../bus-log.ts";

// Group commit. All writes that arrive while the last batch is being synced form the next batch: one transaction, one
// sync. SQLite would sync on the event loop, so it runs with `synchronous=NORMAL` and this file syncs the write-ahead
// log itself, on the thread pool, before it tells any writer that its batch is stored. That is the same sync that
// `synchronous=FULL` makes, but a slow disk delays only the writers.

export const FORMAT_VERSION = 1;

const VACUUM_PAGES = 1000;
/** A small commit on a fast disk is synced in place, since the trip to the thread pool would take as long again. */
const QUICK_COMMIT_MS = 0.5;
const PROBE_MS = 1000;

/** One part of a batch. */
export interface Write {
  /** Runs inside the transaction. */
  run(): void;
  /** Runs straight after the transaction, unless that was rolled back. */
  committed?(): void;
  /** Runs once the sync of a committed transaction is over. */
  synced?(): void;
}

interface Batch {
  writes: Write[];
  stored: Promise<void>;
  settle(error?: Error): void;
}

function newBatch(): Batch {
  let settle: Batch["settle"] = () => {};
  const stored = new Promise<void>((resolve, reject) => {
    settle = (error) => (error ? reject(error) : resolve());
  });
  return { writes: [], stored, settle };
}

/** Gives the error, if there is one. */
function syncNow(file: number): unknown {
  try {
    return fdatasyncSync(file);
  } catch (error) {
    return error;
  }
}

export class Database {
  readonly sql: Sqlite.Database;
  /** Why the last batch failed, until one succeeds. */
  outage: string | undefined;
  readonly #walFile: number | undefined;
  readonly #transact: (writes: readonly Write[]) => void;
  #gathering: Batch | undefined;
  #syncing = false;
  #syncFailed = false;
  #lastSyncMs = 0;
  #probeTimer: NodeJS.Timeout | undefined;

  /** Opens the file at `path`, or with none a database in memory. */
  constructor(readonly path?: string) {
    // SQLite would let everyone read a new file. It gives the write-ahead log the mode of this one.
    if (path !== undefined && !existsSync(path)) writeFileSync(path, "", { flag: "a", mode: 0o600 });
    this.sql = new Sqlite(path ?? ":memory:", { timeout: 0 });
    try {
      this.#prepare();
    } catch (error) {
      this.sql.close();
      throw new Error(`cannot open ${path}: ${errorMessage(error)}`, { cause: error });
    }
    this.#transact = this.sql.transaction((writes: readonly Write[]) => {
      for (const write of writes) write.run();
    });
    if (path === undefined) return;
    this.#walFile = openSync(`${path}-wal`, "r+");
    // A killed hub may have left a batch that is committed but not yet synced.
    fdatasyncSync(this.#walFile);
  }

  #prepare(): void {
    this.sql.pragma("locking_mode = EXCLUSIVE");
    const version = this.sql.pragma("user_version", { simple: true }) as number;
    if (version > FORMAT_VERSION) {
      throw new Error(`its format is version ${version} and this AgentBus reads up to ${FORMAT_VERSION}: upgrade it`);
    }
    if (version === 0) this.sql.exec(`PRAGMA page_size = ${8 * KIB}; PRAGMA auto_vacuum = INCREMENTAL`);
    this.sql.exec(`
      PRAGMA journal_mode = WAL;
      PRAGMA synchronous = NORMAL;
      PRAGMA checkpoint_fullfsync = ON;
      PRAGMA journal_size_limit = ${32 * MIB};
      PRAGMA temp_store = MEMORY;`);
    if (version === 0) this.sql.pragma(`user_version = ${FORMAT_VERSION}`);
    // Reading in WAL mode creates the log file, and needs no room on a full disk.
    this.sql.pragma("schema_version");
  }

  /** Adds to the next batch. All writes of one tick share a transaction. Resolves once that is on disk. */
  write(write: Write): Promise<void> {
    if (!this.#gathering) {
      this.#gathering = newBatch();
      // The second turn lets the sends that came in with an ack share its sync, instead of waiting for it.
      if (!this.#syncing) setImmediate(setImmediate, this.#flush);
    }
    this.#gathering.writes.push(write);
    return this.#gathering.stored;
  }

  /** Whether the batch that `write` gave this promise for has yet to run. */
  isGathering(stored: Promise<void>): boolean {
    return this.#gathering?.stored === stored;
  }

  readonly #flush = (): void => {
    const batch = this.#gathering;
    if (!batch) return;
    this.#gathering = undefined;
    const start = performance.now();
    try {
      this.repairFailedSync();
      this.#transact(batch.writes);
    } catch (error) {
      this.#settle(batch, error);
      return;
    }
    for (const write of batch.writes) write.committed?.();
    const syncStart = performance.now();
    const finish = (error?: unknown): void => {
      this.#syncing = false;
      this.#syncFailed = Boolean(error);
      this.#lastSyncMs = performance.now() - syncStart;
      for (const write of batch.writes) write.synced?.();
      this.#settle(batch, error);
      if (this.#gathering) setImmediate(this.#flush);
    };
    this.#syncing = true;
    if (this.#walFile === undefined) finish();
    else if (syncStart - start + this.#lastSyncMs > QUICK_COMMIT_MS) fdatasync(this.#walFile, finish);
    else finish(syncNow(this.#walFile));
  };

  #settle(batch: Batch, error: unknown): void {
    const failure = error ? this.#unavailable(error) : undefined;
    this.outage = failure?.message;
    batch.settle(failure);
    if (failure) this.#probeTimer ??= setTimeout(this.#probe, PROBE_MS).unref();
  }

  /** A hub that is not ready gets no calls, so it must find out by itself that the disk works again. */
  readonly #probe = (): void => {
    this.#probeTimer = undefined;
    if (this.outage === undefined || !this.sql.open) return;
    this.write({ run: () => this.sql.pragma(`user_version = ${FORMAT_VERSION}`) }).catch(() => {});
  };

  #unavailable(error: unknown): BusLogUnavailable {
    if (error instanceof BusLogUnavailable) return error;
    return new BusLogUnavailable(`the hub cannot write to its disk (${errorMessage(error)}): retry later`, error);
  }

  /**
   * After a failed sync the database shows rows that may not be on disk, and a second sync would prove nothing. A
   * checkpoint writes them again. Call this before reading anything that would be taken as proof of storage.
   */
  repairFailedSync(): void {
    if (!this.#syncFailed) return;
    try {
      this.sql.pragma("wal_checkpoint(TRUNCATE)");
    } catch (error) {
      throw this.#unavailable(error);
    }
    this.#syncFailed = false;
  }

  /** Hands the pages of deleted rows back to the file system, a few at a time so that calls keep moving. */
  async shrink(): Promise<void> {
    const freePages = (): number => this.sql.pragma("freelist_count", { simple: true }) as number;
    let free = freePages();
    if (free < VACUUM_PAGES / 10) return;
    for (; free > 0; free = Math.min(free - VACUUM_PAGES, freePages())) {
      await this.write({ run: () => this.sql.exec(`PRAGMA incremental_vacuum(${VACUUM_PAGES})`) });
    }
    this.sql.pragma("wal_checkpoint(TRUNCATE)");
  }

  async close(): Promise<void> {
    while (this.#gathering || this.#syncing) await nextTurn();
    if (!this.sql.open) return;
    this.sql.close();
    if (this.#walFile !== undefined) closeSync(this.#walFile);
  }
}

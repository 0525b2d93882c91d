import { setImmediate as nextTurn } from "node:timers/promises";
import { errorMessage, SECOND } from "@agentbus/protocol";
import type { Database as Sql } from "better-sqlite3";
import { BusLogUnavailable } from "../bus-log.ts";
import { FrameWriter } from "./frames.ts";
import { Tables } from "./tables.ts";

// Group commit. All writes that arrive while the last batch is being synced form the next batch: one frame at the end of
// the log, one sync. The tables show a batch once it is on disk, and never one that failed.

const LINGER_MS = 5;
const PROBE_MS = SECOND;

/** One part of a batch. */
export interface Write {
  addTo(frame: FrameWriter): void;
  /** Runs before any writer hears of the outcome. */
  settled?(isStored: boolean): void;
}

interface Batch {
  writes: Write[];
  isDue: boolean;
  timer: NodeJS.Timeout | undefined;
  stored: Promise<void>;
  settle(error?: Error): void;
}

function newBatch(): Batch {
  let settle: Batch["settle"] = () => {};
  const stored = new Promise<void>((resolve, reject) => {
    settle = (error) => (error ? reject(error) : resolve());
  });
  return { writes: [], isDue: false, timer: undefined, stored, settle };
}

function unavailable(error: unknown): BusLogUnavailable {
  return new BusLogUnavailable(`the hub cannot use its disk (${errorMessage(error)}): retry later`, error);
}

export class Database {
  readonly tables: Tables;
  readonly sql: Sql;
  /** Why the last batch failed, until one succeeds. */
  outage: string | undefined;
  /** While any backup is under way, each batch is saved at once, no log file goes and the database does not shrink. */
  backups = 0;
  readonly #frame = new FrameWriter();
  #gathering: Batch | undefined;
  #syncing = false;
  #probeTimer: NodeJS.Timeout | undefined;

  /** Opens the file at `path`, or with none a database in memory. */
  constructor(path?: string) {
    this.tables = new Tables(path);
    this.sql = this.tables.sql;
  }

  get isSyncing(): boolean {
    return this.#syncing;
  }

  /** Adds to the next batch. All writes of one tick share it. Resolves once that is on disk. */
  write(write: Write, unhurried = false): Promise<void> {
    this.#gathering ??= newBatch();
    this.#gathering.writes.push(write);
    if (unhurried) this.#gathering.timer ??= setTimeout(() => this.hurry(), LINGER_MS);
    else this.hurry();
    return this.#gathering.stored;
  }

  /** Starts the next batch as soon as it can, even if all its writes are unhurried. */
  hurry(): void {
    if (!this.#gathering || this.#gathering.isDue) return;
    this.#gathering.isDue = true;
    clearTimeout(this.#gathering.timer);
    // The second turn lets the sends that came in with an ack share its sync, instead of waiting for it.
    if (!this.#syncing) setImmediate(setImmediate, this.#flush);
  }

  /** Whether the batch that `write` gave this promise for has yet to run. */
  isGathering(stored: Promise<void>): boolean {
    return this.#gathering?.stored === stored;
  }

  readonly #flush = (): void => {
    const batch = this.#gathering;
    if (!batch) return;
    this.#gathering = undefined;
    this.#syncing = true;
    this.#store(batch.writes).then(
      () => this.#settle(batch, undefined),
      (error) => this.#settle(batch, error),
    );
  };

  async #store(writes: readonly Write[]): Promise<void> {
    const { tables } = this;
    const frame = this.#frame;
    if (!this.sql.open) throw new Error("its database is closed");
    tables.saveIfDue();
    frame.reset();
    for (const write of writes) write.addTo(frame);
    if (!tables.files) return tables.takeUnlogged(frame.changes, frame.records);
    const bytes = frame.seal(tables.files.series);
    await tables.files.store(tables.place, bytes);
    tables.take(frame.changes, bytes.length);
    if (this.backups > 0) tables.trySave();
  }

  #settle(batch: Batch, error: unknown): void {
    this.#syncing = false;
    if (error) this.tables.files?.cutAt(this.tables.place);
    for (const write of batch.writes) write.settled?.(!error);
    const failure = error ? unavailable(error) : undefined;
    this.outage = failure?.message;
    batch.settle(failure);
    if (failure) this.#probeTimer ??= setTimeout(this.#probe, PROBE_MS).unref();
    if (this.#gathering?.isDue) setImmediate(this.#flush);
  }

  /** A hub that is not ready gets no calls, so it must find out by itself that the disk works again. */
  readonly #probe = (): void => {
    this.#probeTimer = undefined;
    if (this.outage !== undefined && this.sql.open) this.write({ addTo: () => {} }).catch(() => {});
  };

  /** Every query runs in here, where the tables are sure to show each commit. */
  use<T>(work: () => T): T {
    try {
      return this.tables.use(work);
    } catch (error) {
      throw unavailable(error);
    }
  }

  /** Runs one step of housekeeping on the tables and saves it, then lets calls move on. */
  async tidy(step: () => void): Promise<void> {
    this.use(() => this.tables.save(step));
    await nextTurn();
  }

  /** Lets go of the memory that a burst of large commits took. */
  relax(): void {
    if (!this.#syncing) this.#frame.shrink();
  }

  async close(): Promise<void> {
    this.hurry();
    while (this.#gathering || this.#syncing) await nextTurn();
    this.tables.close();
  }
}

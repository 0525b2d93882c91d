import { existsSync, writeFileSync } from "node:fs";
import { errorMessage, KIB, MIB, SECOND } from "@agentbus/protocol";
import Sqlite from "better-sqlite3";
import { type Apply, applierFor, type Changes, FORMAT_VERSION, SCHEMA, START_SERIES } from "./format.ts";
import { FRAME_HEAD_BYTES, framesIn, isDamage } from "./frames.ts";
import { LogFiles, nextFramePlace, type Place } from "./log-files.ts";

// The tables follow the log. One SQLite transaction stays open over many commits, so a page that they all change is
// written once. It is saved together with its place in the log, and whatever a crash or a failed save takes from it is
// replayed from there. So saving needs no sync, and a hub can start on a full disk.
//
// An I/O error drops or spoils the transaction, even that of a query. So every query goes through `use`.

/** These bound the time of a replay, and the memory of unsaved pages. */
const UNSAVED_BYTES = 16 * MIB;
const UNSAVED_CHANGES = 4000;
const SAVE_RETRY_MS = SECOND;

/** How far the tables have followed the log, and how much of that is unsaved. */
interface Progress {
  /** Where the next frame goes. */
  readonly place: Place;
  /** Where the last unsaved frame ends. */
  readonly lastEnd?: Place;
  readonly bytes: number;
  readonly changes: number;
}

const savedAt = (place: Place): Progress => ({ place, lastEnd: undefined, bytes: 0, changes: 0 });
const isSame = (one: Place, other: Place): boolean => one.file === other.file && one.end === other.end;

function prepare(sql: Sqlite.Database): void {
  sql.pragma("locking_mode = EXCLUSIVE");
  const version = sql.pragma("user_version", { simple: true }) as number;
  if (version > FORMAT_VERSION) {
    throw new Error(`its format is version ${version} and this AgentBus reads up to ${FORMAT_VERSION}: upgrade it`);
  }
  if (version === 0) sql.exec(`PRAGMA page_size = ${8 * KIB}; PRAGMA auto_vacuum = INCREMENTAL`);
  sql.exec(`
    PRAGMA journal_mode = WAL;
    PRAGMA checkpoint_fullfsync = ON;
    PRAGMA journal_size_limit = ${32 * MIB};
    PRAGMA cache_spill = OFF;
    PRAGMA temp_store = MEMORY;`);
  // No frame may be written before the series that leads to it is on disk.
  if (version === 0) {
    sql.exec(`
      PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
      BEGIN; ${SCHEMA} ${START_SERIES}; PRAGMA user_version = ${FORMAT_VERSION}; COMMIT`);
  }
  sql.pragma("synchronous = NORMAL");
}

export class Tables {
  readonly sql: Sqlite.Database;
  /** A database in memory has none. */
  readonly files: LogFiles | undefined;
  readonly #apply: Apply;
  #progress = savedAt({ file: 1, end: 0 });
  #failure: { error: unknown; time: number } | undefined;

  /** Opens the file at `path`, or with none a database in memory. */
  constructor(path: string | undefined) {
    // SQLite would let everyone read a new file. It gives the write-ahead log the mode of this one.
    if (path !== undefined && !existsSync(path)) writeFileSync(path, "", { flag: "a", mode: 0o600 });
    this.sql = new Sqlite(path ?? ":memory:", { timeout: 0 });
    try {
      prepare(this.sql);
      this.#apply = applierFor(this.sql);
      if (path === undefined) return;
      this.files = new LogFiles(path, this.sql.prepare("SELECT series FROM log_place").pluck().get() as number);
      this.#recover(this.files);
    } catch (error) {
      this.files?.close();
      this.sql.close();
      throw new Error(`cannot open ${path}: ${errorMessage(error)}`, { cause: error });
    }
  }

  /** Where the next frame goes. */
  get place(): Place {
    return this.#progress.place;
  }

  #recover(files: LogFiles): void {
    this.#progress = this.#replay(files);
    const { place, lastEnd } = this.#progress;
    if (isDamage(files.read(place.file, place.end), files.series)) {
      const remedy = `restore a backup, or cut the file to ${place.end} bytes to give up the commits from there on`;
      throw new Error(`${files.pathOf(place.file)} is damaged: ${remedy}`);
    }
    // A killed hub may have left a frame that is written but not yet synced.
    if (lastEnd) files.sync(lastEnd);
    // A home that was copied over a later state of itself has that one's files too.
    for (const file of files.list()) if (file > place.file) files.remove(file);
  }

  /** Takes the frames from the saved place to `until`, or to the end of the log. */
  #replay(files: LogFiles, until?: Place): Progress {
    const saved = this.sql.prepare("SELECT file, end FROM log_place").get() as Place;
    if (files.sizeOf(saved.file) < saved.end) {
      throw new Error(`${files.pathOf(saved.file)} is missing or cut short: keep the folder with the database`);
    }
    let progress = savedAt(saved);
    for (let file = 0; file < progress.place.file; ) {
      file = progress.place.file;
      for (const { changes, length } of framesIn(files.read(file, progress.place.end), files.series)) {
        if (until && isSame(progress.place, until)) return progress;
        progress = this.#take(progress, changes, length);
        if (progress.place.file > file) break;
      }
    }
    if (until && !isSame(progress.place, until)) throw new Error(`${files.pathOf(progress.place.file)} is damaged`);
    return progress;
  }

  #take(before: Progress, changes: Changes, frameBytes: number): Progress {
    const { file, end } = before.place;
    if (!this.sql.inTransaction) this.sql.exec("BEGIN");
    this.#apply(changes, { file, start: end + FRAME_HEAD_BYTES });
    const lastEnd = { file, end: end + frameBytes };
    return {
      place: nextFramePlace(lastEnd, changes.endsFile),
      lastEnd,
      bytes: before.bytes + frameBytes,
      changes: before.changes + 1 + changes.state.length + changes.mailboxes.length,
    };
  }

  /** Runs `work` on tables that show every commit. */
  use<T>(work: () => T): T {
    this.#catchUp();
    try {
      return work();
    } catch (error) {
      if (error instanceof Sqlite.SqliteError) this.#rollBack(error);
      throw error;
    }
  }

  /** Replays what a failure took from the tables. */
  #catchUp(): void {
    const { files } = this;
    if (!files || !this.#progress.lastEnd || this.sql.inTransaction) return;
    this.#progress = this.#orRollBack(() => this.#replay(files, this.place));
  }

  /** Shows the frame that is stored at `place`. */
  take(changes: Changes, frameBytes: number): void {
    this.#catchUp();
    this.#progress = this.#orRollBack(() => this.#take(this.#progress, changes, frameBytes));
  }

  /** Shows a commit to a database in memory. Nothing could replay it, so it is saved at once. */
  takeUnlogged(changes: Changes, records: Buffer): void {
    this.save(() => this.#apply(changes, records));
  }

  saveIfDue(): void {
    if (this.#progress.bytes < UNSAVED_BYTES && this.#progress.changes < UNSAVED_CHANGES) return;
    // Each failure costs a replay, which would starve the readers.
    if (this.#failure && performance.now() - this.#failure.time < SAVE_RETRY_MS) throw this.#failure.error;
    this.save();
  }

  /** Saves the tables, along with what `tidy` does to them: work that is in no frame, and can be done again if lost. */
  save(tidy?: () => void): void {
    this.#catchUp();
    if (!this.sql.inTransaction && !tidy) return;
    this.#orRollBack(() => {
      if (!this.sql.inTransaction) this.sql.exec("BEGIN");
      tidy?.();
      if (this.files) this.sql.prepare("UPDATE log_place SET file = @file, end = @end").run(this.place);
      this.sql.exec("COMMIT");
    });
    this.#progress = savedAt(this.place);
    this.#failure = undefined;
  }

  /** Saves, and syncs. Earlier frames are then needed only for their records. */
  saveToDisk(): void {
    this.save();
    this.sql.pragma("wal_checkpoint(TRUNCATE)");
  }

  #orRollBack<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      this.#rollBack(error);
      throw error;
    }
  }

  #rollBack(error: unknown): void {
    this.#failure = { error, time: performance.now() };
    if (this.sql.inTransaction) this.sql.exec("ROLLBACK");
  }

  /** For when a failure is of no concern, since the log has it all. */
  trySave(): void {
    try {
      this.save();
    } catch {}
  }

  close(): void {
    this.trySave();
    this.sql.close();
    this.files?.close();
  }
}

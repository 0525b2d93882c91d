import { existsSync, fdatasyncSync, writeFileSync } from "node:fs";
import { errorMessage, KIB, MIB, SECOND } from "@agentbus/protocol";
import Sqlite from "better-sqlite3";
import { type Apply, applierFor, type Changes, FORMAT_VERSION, SCHEMA, START_SERIES } from "./format.ts";
import { FRAME_HEAD_BYTES, framesIn } from "./frames.ts";
import { LogFiles, nextFramePlace, type Place } from "./log-files.ts";

// The tables follow the log. One SQLite transaction stays open over many commits, so a page that they all change is
// written once. It is saved together with its place in the log, and whatever a crash or a failed save takes from it is
// replayed from there. So saving needs no sync, and a hub can start on a full disk.

/** These bound the time of a replay, and the memory of unsaved pages. */
const UNSAVED_BYTES = 16 * MIB;
const UNSAVED_CHANGES = 4000;
const SAVE_RETRY_MS = SECOND;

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
  #place: Place = { file: 1, end: 0 };
  #unsaved = { bytes: 0, changes: 0 };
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
    return this.#place;
  }

  #recover(files: LogFiles): void {
    this.#replay(files, () => false);
    // A killed hub may have left a frame that is written but not yet synced.
    if (this.#place.end > 0) fdatasyncSync(files.descriptorAt(this.#place));
    // A home that was copied over a later state of itself has that one's files too.
    for (const file of files.list()) if (file > this.#place.file) files.remove(file);
  }

  #replay(files: LogFiles, isDone: () => boolean): void {
    this.#place = this.sql.prepare("SELECT file, end FROM log_place").get() as Place;
    if (files.sizeOf(this.#place.file) < this.#place.end) {
      throw new Error(`${files.pathOf(this.#place.file)} is missing or cut short: keep the folder with the database`);
    }
    for (let file = 0; file < this.#place.file; ) {
      file = this.#place.file;
      for (const { changes, length } of framesIn(files.read(file, this.#place.end), files.series)) {
        if (isDone()) return;
        this.#take(changes, length);
        if (this.#place.file > file) break;
      }
    }
  }

  #take(changes: Changes, frameBytes: number, records?: Buffer): void {
    const { file, end } = this.#place;
    if (!this.sql.inTransaction) this.sql.exec("BEGIN");
    this.#apply(changes, records ?? { file, start: end + FRAME_HEAD_BYTES });
    this.#place = nextFramePlace({ file, end: end + frameBytes });
    this.#unsaved.bytes += frameBytes;
    this.#unsaved.changes += 1 + changes.state.length + changes.mailboxes.length;
  }

  /** Shows a frame that is stored at `place`, or for a database in memory, a commit with these records. */
  take(changes: Changes, frameBytes: number, records?: Buffer): void {
    this.#orUndo(() => this.#take(changes, frameBytes, records));
    // Nothing could replay it, so no later failure may undo it.
    if (!this.files) this.save();
  }

  saveIfDue(): void {
    if (this.#unsaved.bytes < UNSAVED_BYTES && this.#unsaved.changes < UNSAVED_CHANGES) return;
    // Each failure costs a replay, which would starve the readers.
    if (this.#failure && performance.now() - this.#failure.time < SAVE_RETRY_MS) throw this.#failure.error;
    this.save();
  }

  /** Saves the tables, along with what `tidy` does to them: work that is in no frame, and can be done again if lost. */
  save(tidy?: () => void, place = this.#place): void {
    if (!this.sql.inTransaction && !tidy) return;
    this.#orUndo(() => {
      if (!this.sql.inTransaction) this.sql.exec("BEGIN");
      tidy?.();
      this.sql.prepare("UPDATE log_place SET file = @file, end = @end").run(place);
      this.sql.exec("COMMIT");
    });
    this.#place = place;
    this.#unsaved = { bytes: 0, changes: 0 };
    this.#failure = undefined;
  }

  /** Saves, and syncs. Earlier frames are then needed only for their records. */
  saveToDisk(): void {
    this.save();
    this.sql.pragma("wal_checkpoint(TRUNCATE)");
  }

  /** Leaves the rest of the current file unused. Call it between commits. */
  startNextFile(): void {
    // A frame in the next file would be lost with a place that never reached the disk.
    this.saveToDisk();
    this.sql.pragma("synchronous = FULL");
    try {
      this.save(() => {}, { file: this.#place.file + 1, end: 0 });
    } finally {
      this.sql.pragma("synchronous = NORMAL");
    }
  }

  /** After a failure the tables are as they were before `work`. If they cannot be, they close rather than show less. */
  #orUndo(work: () => void): void {
    const { file, end } = this.#place;
    try {
      work();
    } catch (error) {
      this.#failure = { error, time: performance.now() };
      this.#unsaved = { bytes: 0, changes: 0 };
      try {
        if (this.sql.inTransaction) this.sql.exec("ROLLBACK");
        const isBack = (): boolean => this.#place.file === file && this.#place.end === end;
        if (this.files) this.#replay(this.files, isBack);
        if (!isBack()) throw error;
      } catch {
        this.sql.close();
      }
      throw error;
    }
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

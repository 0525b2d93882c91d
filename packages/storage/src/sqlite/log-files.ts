import {
  closeSync,
  existsSync,
  fdatasync,
  fdatasyncSync,
  fsyncSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  statSync,
  writeSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { KIB, MIB } from "@agentbus/protocol";

const FILE_BYTES = 32 * MIB;
// A sync that lengthens a file must also commit the file system's journal, which doubles its time. So zeros are written
// ahead, enough for many frames like the last. For a large frame they would cost more than they save.
const FRAMES_AHEAD = 64;
const LARGE_FRAME_BYTES = 256 * KIB;
const ZEROS = Buffer.alloc(2 * MIB);
/** A quicker sync than this is made in place, since the trip to the thread pool would take as long again. */
const QUICK_SYNC_MS = 0.5;

const syncOnPool = promisify(fdatasync);

/** A point in the log: a file's number, and how much of it comes before. */
export interface Place {
  readonly file: number;
  readonly end: number;
}

/** Where the frame after one that ends here starts. */
export function nextFramePlace(place: Place, endsFile = false): Place {
  return place.end < FILE_BYTES && !endsFile ? place : { file: place.file + 1, end: 0 };
}

export function syncPath(path: string, flags: "r" | "r+"): void {
  const descriptor = openSync(path, flags);
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

export function syncFolder(path: string): void {
  // Windows cannot open a folder, and stores a new name with its file.
  if (process.platform !== "win32") syncPath(path, "r");
}

/** The numbered files of one database's log, in the folder `log` beside it. */
export class LogFiles {
  readonly #folder: string;
  readonly #prefix: string;
  #open: { file: number; descriptor: number; size: number } | undefined;
  #lastSyncMs = 0;

  constructor(
    databasePath: string,
    readonly series: number,
  ) {
    this.#folder = join(dirname(databasePath), "log");
    this.#prefix = `${series.toString(16).padStart(8, "0")}-`;
  }

  pathOf(file: number): string {
    return join(this.#folder, this.#prefix + String(file).padStart(8, "0"));
  }

  #names(): string[] {
    return existsSync(this.#folder) ? readdirSync(this.#folder) : [];
  }

  /** A glob for the files of each other database. They are never removed, since that database may be put back. */
  strays(): string[] {
    const prefixes = new Set(this.#names().flatMap((name) => /^[\da-f]{8}-(?=\d+$)/.exec(name) ?? []));
    prefixes.delete(this.#prefix);
    return [...prefixes].map((prefix) => `${basename(this.#folder)}/${prefix}*`);
  }

  list(): number[] {
    const numbers = this.#names().map((name) =>
      name.startsWith(this.#prefix) ? Number(name.slice(this.#prefix.length)) : 0,
    );
    return numbers.filter((file) => file > 0);
  }

  sizeOf(file: number): number {
    return statSync(this.pathOf(file), { throwIfNoEntry: false })?.size ?? 0;
  }

  /** Up to this many bytes: a file that is cut short or gone gives fewer. */
  read(file: number, start: number, most = Number.POSITIVE_INFINITY): Buffer {
    const length = Math.min(most, this.sizeOf(file) - start);
    if (length <= 0) return Buffer.alloc(0);
    const bytes = Buffer.allocUnsafe(length);
    const descriptor = openSync(this.pathOf(file), "r");
    try {
      return bytes.subarray(0, readSync(descriptor, bytes, 0, length, start));
    } finally {
      closeSync(descriptor);
    }
  }

  /** The descriptor for writing at a place. A new file's name is on disk before anything is written to it. */
  #descriptorAt({ file, end }: Place): number {
    if (this.#open?.file === file) return this.#open.descriptor;
    this.close();
    if (end === 0) mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const descriptor = openSync(this.pathOf(file), end === 0 ? "w" : "r+", 0o600);
    try {
      if (end === 0) for (const folder of [this.#folder, dirname(this.#folder)]) syncFolder(folder);
    } catch (error) {
      closeSync(descriptor);
      throw error;
    }
    this.#open = { file, descriptor, size: end };
    return descriptor;
  }

  /** Writes a frame and syncs it. A slow disk holds up only those who wait for this. */
  async store(place: Place, frame: Buffer): Promise<void> {
    const descriptor = this.#descriptorAt(place);
    const open = this.#open as { size: number };
    const end = place.end + frame.length;
    // A disk that fills up takes a part of a write, and fails only the next.
    for (let done = 0; done < frame.length; ) {
      done += writeSync(descriptor, frame, done, frame.length - done, place.end + done);
    }
    const lengthens = end > open.size;
    if (lengthens && frame.length <= LARGE_FRAME_BYTES) {
      open.size = end + writeSync(descriptor, ZEROS, 0, Math.min(frame.length * FRAMES_AHEAD, ZEROS.length), end);
    }
    if (lengthens) return syncOnPool(descriptor);
    const start = performance.now();
    if (this.#lastSyncMs > QUICK_SYNC_MS) await syncOnPool(descriptor);
    else fdatasyncSync(descriptor);
    this.#lastSyncMs = performance.now() - start;
  }

  /** Syncs what another process wrote to a file, up to this place. */
  sync(place: Place): void {
    fdatasyncSync(this.#descriptorAt(place));
  }

  /** Takes back a frame that failed. After a failed sync it would still read well, and not be on the disk. */
  cutAt({ file, end }: Place): void {
    if (this.#open?.file !== file) return;
    this.#open.size = end;
    try {
      ftruncateSync(this.#open.descriptor, end);
    } catch {
      // The next frame is written over it in any case.
    }
  }

  remove(file: number): void {
    if (this.#open?.file === file) this.close();
    rmSync(this.pathOf(file), { force: true });
  }

  close(): void {
    const open = this.#open;
    this.#open = undefined;
    if (open) closeSync(open.descriptor);
  }
}

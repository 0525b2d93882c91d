import { crc32 } from "node:zlib";
import { MAX_BYTES_PER_CHARACTER } from "../record-codec.ts";
import { type Changes, noChanges } from "./format.ts";

// A frame is one commit in a log file: three 32-bit numbers (a CRC-32 of the rest, and the lengths of the next two
// parts), the records, and the changes as JSON. The CRC starts from the database's series.

export const FRAME_HEAD_BYTES = 12;

const USUAL_BYTES = 512 * 1024;

/** One commit in the making. Its bytes are reused, and good until `reset`. */
export class FrameWriter {
  changes = noChanges();
  readonly #usual = Buffer.allocUnsafeSlow(USUAL_BYTES);
  #bytes = this.#usual;
  #end = FRAME_HEAD_BYTES;

  reset(): void {
    this.changes = noChanges();
    this.#end = FRAME_HEAD_BYTES;
  }

  /** Lets go of the room that large commits needed. */
  shrink(): void {
    this.#bytes = this.#usual;
  }

  get records(): Buffer {
    return this.#bytes.subarray(FRAME_HEAD_BYTES, this.#end);
  }

  #makeRoom(bytes: number): void {
    if (this.#end + bytes <= this.#bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * (this.#end + bytes));
    this.#bytes.copy(larger, 0, 0, this.#end);
    this.#bytes = larger;
  }

  /** `write` puts up to `mostBytes` at `start` and gives their end. Gives their place among the frame's records. */
  addRecords(mostBytes: number, write: (into: Buffer, start: number) => number): [start: number, bytes: number] {
    this.#makeRoom(mostBytes);
    const start = this.#end;
    this.#end = write(this.#bytes, start);
    return [start - FRAME_HEAD_BYTES, this.#end - start];
  }

  seal(series: number): Buffer {
    const text = JSON.stringify(this.changes);
    this.#makeRoom(text.length * MAX_BYTES_PER_CHARACTER);
    const bytes = this.#bytes;
    const length = bytes.write(text, this.#end);
    bytes.writeUInt32LE(this.#end - FRAME_HEAD_BYTES, 4);
    bytes.writeUInt32LE(length, 8);
    bytes.writeUInt32LE(crc32(bytes.subarray(4, this.#end + length), series), 0);
    return bytes.subarray(0, this.#end + length);
  }
}

/** Where the parts of the frame at `start` would be, and whether they are as they were written. */
function frameAt(bytes: Buffer, start: number, series: number): { textStart: number; end: number; isWhole: boolean } {
  if (start + FRAME_HEAD_BYTES >= bytes.length) return { textStart: start, end: start, isWhole: false };
  const textStart = start + FRAME_HEAD_BYTES + bytes.readUInt32LE(start + 4);
  const end = textStart + bytes.readUInt32LE(start + 8);
  const fits = end > textStart && end <= bytes.length;
  const isWhole = fits && crc32(bytes.subarray(start + 4, end), series) === bytes.readUInt32LE(start);
  return { textStart, end, isWhole };
}

/** The whole frames at the start of `bytes`. What follows them is padding, or a commit that never finished. */
export function* framesIn(bytes: Buffer, series: number): Generator<{ changes: Changes; length: number }> {
  for (let start = 0; ; ) {
    const { textStart, end, isWhole } = frameAt(bytes, start, series);
    if (!isWhole) return;
    yield { changes: JSON.parse(bytes.toString("utf8", textStart, end)), length: end - start };
    start = end;
  }
}

/** Whether a whole frame follows the broken one that `bytes` start with. Only the last can be torn by a crash. */
export function isDamage(bytes: Buffer, series: number): boolean {
  // Its lengths may be what is broken, so each brace is tried as the end of a frame.
  for (let brace = bytes.indexOf("}"); brace >= 0; brace = bytes.indexOf("}", brace + 1)) {
    if (frameAt(bytes, brace + 1, series).isWhole) return true;
  }
  return frameAt(bytes, frameAt(bytes, 0, series).end, series).isWhole;
}

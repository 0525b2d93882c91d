import { MAX_BATCH_RECORDS, splitBatch } from "../broker/batch.ts";
import type { Entry } from "../bus-log.ts";
import { decodeEntry, derivedStamp } from "../record-codec.ts";
import type { Location } from "./connection.ts";

/** One item of the stream: a batch of one tenant's records that were appended at about the same time. */
export interface Segment {
  /** Counts up in the order of the stream. Unlike a location, it is never used twice. */
  readonly id: number;
  readonly location: Location;
  /** Tells it from another item that took its location after the broker lost it. */
  readonly fingerprint: string;
  /** The time of its newest record. */
  readonly time: number;
}

export const positionOf = (segmentId: number, index: number): number => segmentId * MAX_BATCH_RECORDS + index;
export const segmentOf = (position: number): number => Math.floor(position / MAX_BATCH_RECORDS);
export const indexOf = (position: number): number => position % MAX_BATCH_RECORDS;

/** A segment starts with the checksum of its first record, which covers a random stamp. */
export const fingerprintOf = (bytes: Buffer): string => bytes.toString("latin1", 0, 8);

/** The entries of a segment, by their index in it. */
export function entriesOf({ id, time }: Segment, bytes: Buffer): Entry<number>[] {
  const decode = (part: Buffer, index: number): Entry<number> => {
    const position = positionOf(id, index);
    return decodeEntry(part, position, { place: position, time });
  };
  const entries = splitBatch(bytes).map(decode);
  return entries.some(({ type }) => type === "record") ? entries : [decode(bytes, 0)];
}

/** Stands for an entry that the broker no longer has. */
export function gapEntry({ fingerprint, time }: Segment, position: number): Entry<number> {
  return { type: "gap", count: 1, stamp: derivedStamp(`${position} ${fingerprint}`), time, position };
}

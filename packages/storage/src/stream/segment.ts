import type { Entry, LogRecord } from "../bus-log.ts";
import { SEGMENT_RECORDS } from "../embedded/segments.ts";
import { decodeEntry, decodeRecord, derivedStamp } from "../record-codec.ts";
import type { Location, OutgoingItem } from "./connection.ts";

const RECORD_SEPARATOR = "\u001e";

/** One item of the stream: records of one tenant that were appended at about the same time. */
export interface Segment {
  /** Counts up in the order of the stream. Unlike a location, it is never used twice. */
  readonly id: number;
  readonly location: Location;
  /** Tells it from another item that took its location after the broker lost it. */
  readonly fingerprint: string;
  /** The time of its newest record. */
  readonly time: number;
}

export interface EncodedRecord {
  readonly record: LogRecord;
  readonly text: string;
}

export interface PackedSegment extends OutgoingItem {
  readonly records: readonly LogRecord[];
}

/** A segment starts with the checksum of its first record, which covers a random stamp. */
export const fingerprintOf = (text: string): string => text.slice(0, 8);

/** Joins records into segments of up to `maxLength` characters. A longer record gets one to itself. */
export function pack(encoded: readonly EncodedRecord[], maxLength: number): PackedSegment[] {
  const packed: { tenant: string; text: string; records: LogRecord[] }[] = [];
  const open = new Map<string, (typeof packed)[number]>();
  for (const { record, text } of encoded) {
    const segment = open.get(record.tenant);
    if (segment && segment.records.length < SEGMENT_RECORDS && segment.text.length + text.length < maxLength) {
      segment.text += RECORD_SEPARATOR + text;
      segment.records.push(record);
    } else {
      const started = { tenant: record.tenant, text, records: [record] };
      open.set(record.tenant, started);
      packed.push(started);
    }
  }
  return packed;
}

/** The records in a stored text, with `undefined` for each damaged one. */
export function recordsOf(text: string): (LogRecord | undefined)[] {
  return text.split(RECORD_SEPARATOR, SEGMENT_RECORDS).map(decodeRecord);
}

/** The entries of a segment, by their index in it. */
export function entriesOf({ id, time }: Segment, text: string): Entry<number>[] {
  const decode = (part: string, index: number): Entry<number> => {
    const position = id * SEGMENT_RECORDS + index;
    return decodeEntry(part, position, { place: position, time });
  };
  const entries = text.split(RECORD_SEPARATOR, SEGMENT_RECORDS).map(decode);
  return entries.some(({ type }) => type === "record") ? entries : [decode(text, 0)];
}

/** Stands for an entry that the broker no longer has. */
export function gapEntry({ fingerprint, time }: Segment, position: number): Entry<number> {
  return { type: "gap", count: 1, stamp: derivedStamp(`${position} ${fingerprint}`), time, position };
}

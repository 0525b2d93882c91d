// A broker's work grows far more with its messages than with their bytes, so records share a message where they can.
import { KIB } from "@agentbus/protocol";
import type { LogRecord } from "../bus-log.ts";
import { decodeRecord, MAX_BYTES_PER_CHARACTER, recordsWriter, splitRecords } from "../record-codec.ts";

/** The embedded log's positions count on this number, so it is part of the stored format. */
export const MAX_BATCH_RECORDS = 256;

/** A reader of one old record fetches its whole batch, so batches are small. */
const BATCH_CHARACTERS = 32 * KIB;
/** About what a record's checksum, stamp, time, kind and punctuation take. */
const FRAME_CHARACTERS = 64;

/** Records of one tenant, in the order of their appends. */
export interface Batch {
  readonly tenant: string;
  readonly records: LogRecord[];
  /** The time of its newest record. */
  time: number;
  characters: number;
}

function charactersOf({ tenant, target, mailboxes, settled, body }: LogRecord): number {
  let characters = FRAME_CHARACTERS + tenant.length + target.length + body.length;
  for (const { key } of mailboxes) characters += key.length + 1;
  if (settled) for (const { key } of settled) characters += key.length + 1;
  return characters;
}

/** Splits records into batches that are sure to fit in `maxBytes`. A record that may not gets one to itself. */
export function batchesOf(records: readonly LogRecord[], maxBytes: number, most = BATCH_CHARACTERS): Batch[] {
  const limit = Math.min(most, maxBytes / MAX_BYTES_PER_CHARACTER);
  const batches: Batch[] = [];
  const open = new Map<string, Batch>();
  for (const record of records) {
    const { tenant, time } = record;
    const characters = charactersOf(record);
    let batch = open.get(tenant);
    if (!batch || batch.records.length === MAX_BATCH_RECORDS || batch.characters + characters > limit) {
      batch = { tenant, records: [], time, characters: 0 };
      open.set(tenant, batch);
      batches.push(batch);
    }
    batch.records.push(record);
    batch.time = Math.max(batch.time, time);
    batch.characters += characters;
  }
  return batches;
}

let scratch = Buffer.alloc(0);

export function encodeBatch(records: readonly LogRecord[]): Buffer {
  const [mostBytes, write] = recordsWriter(records);
  if (scratch.length < mostBytes) scratch = Buffer.allocUnsafe(2 * mostBytes);
  return Buffer.from(scratch.subarray(0, write(scratch, 0)));
}

export const splitBatch = (bytes: Buffer): Buffer[] => splitRecords(bytes, MAX_BATCH_RECORDS);

/** The records in a stored batch, with `undefined` for each damaged one. */
export function decodeBatch(bytes: Buffer): (LogRecord | undefined)[] {
  return splitBatch(bytes).map(decodeRecord);
}

// The one request that the log encodes itself, for speed: kafkajs allocates buffers and big integers for each record,
// and sums the checksum a byte at a time. The format is Produce v7 with record batches of version 2.
import { createRequire } from "node:module";
import { crc32c } from "./crc32c.ts";

export interface OutgoingRecord {
  readonly key: Buffer;
  readonly value: Buffer;
  readonly time: number;
}

interface TopicBatches {
  readonly topic: string;
  readonly partitions: readonly { readonly partition: number; readonly records: readonly OutgoingRecord[] }[];
}

/** Upper bounds on what the format adds to a batch, and to a record. */
export const BATCH_OVERHEAD_BYTES = 100;
export const RECORD_OVERHEAD_BYTES = 32;

const PRODUCE = { apiKey: 0, apiVersion: 7, apiName: "Produce" };
const BATCH_VERSION = 2;
const ALL_REPLICAS = -1;
const NONE = -1;

const response: unknown = createRequire(import.meta.url)("kafkajs/src/protocol/requests/produce/v7/response.js");

function varintSize(value: number): number {
  let size = 1;
  for (let rest = 2 * value; rest >= 128; rest = Math.floor(rest / 128)) size++;
  return size;
}

class Output {
  readonly bytes: Buffer;
  at = 0;

  constructor(capacity: number) {
    this.bytes = Buffer.allocUnsafe(capacity);
  }

  int(size: 1 | 2 | 4, value: number): this {
    this.at = this.bytes.writeIntBE(value, this.at, size);
    return this;
  }

  long(value: number): this {
    this.at = this.bytes.writeBigInt64BE(BigInt(value), this.at);
    return this;
  }

  /** Zigzag-coded, of a value that is not negative. */
  varint(value: number): this {
    let rest = 2 * value;
    for (; rest >= 128; rest = Math.floor(rest / 128)) this.bytes[this.at++] = (rest % 128) | 128;
    this.bytes[this.at++] = rest;
    return this;
  }

  raw(bytes: Buffer): this {
    this.bytes.set(bytes, this.at);
    this.at += bytes.length;
    return this;
  }

  /** Writes `content` behind four bytes that `summary` then fills in from it. */
  headed(summary: (content: Buffer) => number, content: () => void): void {
    this.at += 4;
    const start = this.at;
    content();
    this.bytes.writeInt32BE(summary(this.bytes.subarray(start, this.at)), start - 4);
  }
}

const lengthOf = ({ length }: Buffer): number => length;

function writeRecords(out: Output, records: readonly OutgoingRecord[]): void {
  const first = records.reduce((lowest, { time }) => Math.min(lowest, time), Number.POSITIVE_INFINITY);
  const last = records.reduce((highest, { time }) => Math.max(highest, time), first);
  const [attributes, headerCount] = [0, 0];
  out.int(2, attributes).int(4, records.length - 1);
  out.long(first).long(last);
  // No producer id, epoch or sequence number.
  out.long(NONE).int(2, NONE).int(4, NONE).int(4, records.length);
  records.forEach(({ key, value, time }, delta) => {
    const numbers = varintSize(time - first) + varintSize(delta) + varintSize(key.length) + varintSize(value.length);
    out.varint(1 + numbers + key.length + value.length + 1).int(1, attributes);
    out.varint(time - first).varint(delta);
    out.varint(key.length).raw(key).varint(value.length).raw(value).varint(headerCount);
  });
}

function writeBatch(out: Output, records: readonly OutgoingRecord[]): void {
  // The broker fills in the first offset and the leader's epoch.
  out.long(0).headed(lengthOf, () => {
    out.int(4, NONE).int(1, BATCH_VERSION);
    out.headed(crc32c, () => writeRecords(out, records));
  });
}

/** What kafkajs's connections send. The broker answers once all in-sync replicas have the records. */
export function produceRequest(topics: readonly TopicBatches[], timeoutMs: number): object {
  let capacity = BATCH_OVERHEAD_BYTES;
  for (const { topic, partitions } of topics) {
    for (const { records } of partitions) {
      capacity += topic.length + BATCH_OVERHEAD_BYTES;
      for (const { key, value } of records) capacity += key.length + value.length + RECORD_OVERHEAD_BYTES;
    }
  }
  const out = new Output(capacity);
  const transaction = NONE;
  out.int(2, transaction).int(2, ALL_REPLICAS).int(4, timeoutMs).int(4, topics.length);
  for (const { topic, partitions } of topics) {
    out.int(2, topic.length).raw(Buffer.from(topic)).int(4, partitions.length);
    for (const { partition, records } of partitions)
      out.int(4, partition).headed(lengthOf, () => writeBatch(out, records));
  }
  const encoded = { buf: out.bytes, buffer: out.bytes.subarray(0, out.at) };
  return { request: { ...PRODUCE, encode: () => encoded }, response };
}

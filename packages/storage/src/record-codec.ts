import { hash } from "node:crypto";
import { crc32 } from "node:zlib";
import { escaped } from "@agentbus/protocol";
import type { Entry, LogRecord } from "./bus-log.ts";
import { type Mailbox, mailboxOfKey } from "./mailbox.ts";

// A stored record is `CHECKSUM HEADER\nBODY`: a CRC-32 of the rest in eight hex digits, a JSON array, and the body.
// Header and body are JSON, so a record never holds a control character other than white space.

type Header = [
  stamp: string,
  time: number,
  tenant: string,
  kind: LogRecord["kind"],
  target: string,
  mailboxKeys: string[],
  settledKeys: string[],
  copy: 0 | 1,
];

const CHECKSUM_DIGITS = 8;
const [LINE_FEED, SEPARATOR] = [0x0a, 0x1e];
const MOST_OTHER_CHARACTERS = 2048;
export const MAX_BYTES_PER_CHARACTER = 3;

const keyText = ({ key }: Mailbox): string => escaped(key);

/** The character code of one of a checksum's hex digits. */
function digitOf(sum: number, place: number): number {
  return "0123456789abcdef".charCodeAt((sum >>> (28 - 4 * place)) & 15);
}

function keyList(mailboxes: readonly Mailbox[] | undefined): string {
  if (!mailboxes?.length) return "[]";
  return `["${mailboxes.length === 1 ? keyText(mailboxes[0] as Mailbox) : mailboxes.map(keyText).join('","')}"]`;
}

function headerLine({ stamp, time, tenant, kind, target, mailboxes, settled, copy }: LogRecord): string {
  // biome-ignore format: reads as the text does
  return [
    ' ["', stamp, '",', time, ',"', escaped(tenant), '","', kind, '","', escaped(target), '",',
    keyList(mailboxes), ",", keyList(settled), copy ? ",1]\n" : ",0]\n",
  ].join("");
}

/** False if the record is sure to fit in `maxBytes` with a broker's framing, which spares most records a trial encoding. */
export function mayExceed({ body, mailboxes, settled = [] }: LogRecord, maxBytes: number): boolean {
  let characters = body.length + MOST_OTHER_CHARACTERS;
  for (const { key } of mailboxes) characters += key.length + 1;
  for (const { key } of settled) characters += key.length + 1;
  return characters * MAX_BYTES_PER_CHARACTER > maxBytes;
}

/** For writing encoded records straight to bytes, with a separator between them. `write` gives where they end. */
export function recordsWriter(
  records: readonly LogRecord[],
): [mostBytes: number, write: (into: Buffer, start: number) => number] {
  const headers = records.map(headerLine);
  const characters = records.reduce((sum, { body }, index) => sum + body.length + (headers[index]?.length ?? 0), 0);
  const write = (into: Buffer, end: number): number => {
    records.forEach(({ body }, index) => {
      if (index > 0) into[end++] = SEPARATOR;
      const start = end + CHECKSUM_DIGITS;
      end = start + into.write(headers[index] ?? "", start);
      end += into.write(body, end);
      const sum = crc32(into.subarray(start, end));
      for (let place = 0; place < CHECKSUM_DIGITS; place++) into[start - CHECKSUM_DIGITS + place] = digitOf(sum, place);
    });
    return end;
  };
  return [MAX_BYTES_PER_CHARACTER * characters + records.length * (CHECKSUM_DIGITS + 1), write];
}

/** The bytes of each of the first `most` records that `recordsWriter` wrote together. */
export function splitRecords(stored: Buffer, most = Number.POSITIVE_INFINITY): Buffer[] {
  const records: Buffer[] = [];
  for (let start = 0, end = 0; end >= 0 && records.length < most; start = end + 1) {
    end = stored.indexOf(SEPARATOR, start);
    records.push(stored.subarray(start, end < 0 ? undefined : end));
  }
  return records;
}

function split(stored: Buffer): { header: Header; body: string; bytes: number } | undefined {
  const start = stored.indexOf(LINE_FEED) + 1;
  if (start <= CHECKSUM_DIGITS) return undefined;
  const sum = crc32(stored.subarray(CHECKSUM_DIGITS));
  for (let place = 0; place < CHECKSUM_DIGITS; place++) if (stored[place] !== digitOf(sum, place)) return undefined;
  const header = JSON.parse(stored.toString("utf8", CHECKSUM_DIGITS, start));
  return { header, body: stored.toString("utf8", start), bytes: stored.length - start };
}

/** The record in these bytes, unless it is damaged or was never one. */
export function decodeRecord(stored: Buffer): LogRecord | undefined {
  const parts = split(stored);
  if (!parts) return undefined;
  const [stamp, time, tenant, kind, target, mailboxKeys, settledKeys, copy] = parts.header;
  const [mailboxes, settled] = [mailboxKeys.map(mailboxOfKey), settledKeys.map(mailboxOfKey)];
  return { stamp, time, tenant, kind, target, mailboxes, settled, copy: copy === 1, body: parts.body };
}

export function recordEntry<Position>(
  { stamp, time, body }: Pick<LogRecord, "stamp" | "time" | "body">,
  position: Position,
): Entry<Position> {
  return { type: "record", stamp, time, body, bytes: Buffer.byteLength(body), position };
}

/** A stamp for an entry that carries none, the same whenever `identity` is. */
export function derivedStamp(identity: string): string {
  return hash("sha1", identity).slice(0, 10);
}

/** The entry for stored bytes. If they are no record, it is stamped from them and `origin`: where it was found. */
export function decodeEntry<Position>(
  stored: Buffer,
  position: Position,
  origin: { place: string | number; time: number },
): Entry<Position> {
  const parts = split(stored);
  if (parts) {
    const { header, body, bytes } = parts;
    return { type: "record", stamp: header[0], time: header[1], body, bytes, position };
  }
  const text = stored.toString();
  return {
    type: "undecodable",
    stamp: derivedStamp(`${origin.place} ${text}`),
    time: origin.time,
    raw: text,
    position,
  };
}

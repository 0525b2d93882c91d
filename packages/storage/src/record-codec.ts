import { hash } from "node:crypto";
import { crc32 } from "node:zlib";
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

const keyOf = ({ key }: Mailbox): string => key;
const checksum = (text: string): string => crc32(text).toString(16).padStart(CHECKSUM_DIGITS, "0");

export function encodeRecord(record: LogRecord): string {
  const { stamp, time, tenant, kind, target, mailboxes, settled = [], copy } = record;
  const header: Header = [stamp, time, tenant, kind, target, mailboxes.map(keyOf), settled.map(keyOf), copy ? 1 : 0];
  const rest = ` ${JSON.stringify(header)}\n${record.body}`;
  return checksum(rest) + rest;
}

function split(text: string): { header: Header; body: string } | undefined {
  const headerEnd = text.indexOf("\n");
  if (headerEnd < 0 || !text.startsWith(checksum(text.slice(CHECKSUM_DIGITS)))) return undefined;
  return { header: JSON.parse(text.slice(CHECKSUM_DIGITS, headerEnd)), body: text.slice(headerEnd + 1) };
}

/** The record that `text` holds, unless it is damaged or was never one. */
export function decodeRecord(text: string): LogRecord | undefined {
  const parts = split(text);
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

/** The entry for stored `text`. If that is no record, it is stamped from its text and `origin`: where it was found. */
export function decodeEntry<Position>(
  text: string,
  position: Position,
  origin: { place: string | number; time: number },
): Entry<Position> {
  const parts = split(text);
  if (parts) return recordEntry({ stamp: parts.header[0], time: parts.header[1], body: parts.body }, position);
  return {
    type: "undecodable",
    stamp: derivedStamp(`${origin.place} ${text}`),
    time: origin.time,
    raw: text,
    position,
  };
}

import {
  BusError,
  escaped,
  type Limits,
  type Message,
  parseKeepingRaw,
  type RawJson,
  randomTag,
} from "@agentbus/protocol";
import type { LogRecord, Mailbox } from "@agentbus/storage";

// A message is stored as the JSON text that readers get. The header's fields come first and the payload after them, so
// the header can be read without parsing the payload, and a reply to `receive` is stored texts joined by commas.

export type Header = Omit<Message, "payload" | "meta">;

export interface Content {
  readonly payload: RawJson;
  readonly meta?: RawJson;
}

const START = '{"msg_group":"';
// Quotes inside the header's strings are escaped, so this can first occur only where the header ends.
const PAYLOAD_KEY = ',"payload":';

/** The members that few messages have, each behind a comma. */
function rareText({ reply_to, thread, quiet, replayed, federated_from }: Header): string {
  if ((reply_to ?? thread ?? quiet ?? replayed ?? federated_from) === undefined) return "";
  return `,${JSON.stringify({ reply_to, thread, quiet, replayed, federated_from }).slice(1, -1)}`;
}

/** Joining copies the content out of its request, which a concatenation would keep in memory whole. */
function joined(header: Header, content: string, end: string): string {
  const { msg_group, sender, to, topic, scope, created } = header;
  const target = to === undefined ? "" : `","to":"${escaped(to)}`;
  const subject = topic === undefined ? "" : `","topic":"${escaped(topic)}`;
  // biome-ignore format: reads as the text does
  return [
    START, escaped(msg_group), '","sender":"', escaped(sender), target, subject, '","scope":"', scope,
    '","created":"', escaped(created), '"', rareText(header), PAYLOAD_KEY, content, end,
  ].join("");
}

export function messageText(header: Header, { payload, meta }: Content): string {
  return joined(header, payload.text, meta ? `,"meta":${meta.text}}` : "}");
}

/** The log vouches that a body is what was appended, so a glance tells a message from anything else. */
export function isMessage(body: string): boolean {
  return body.startsWith(START);
}

export function hasId(body: string, msgGroup: string): boolean {
  return body.startsWith(msgGroup, START.length);
}

export function headerOf(body: string): Header {
  return JSON.parse(`${body.slice(0, body.indexOf(PAYLOAD_KEY))}}`);
}

/** The JSON text of the payload and meta. */
export function contentText(body: string): string {
  return body.slice(body.indexOf(PAYLOAD_KEY) + PAYLOAD_KEY.length, -1);
}

export function parseMessage(body: string): Header & Content {
  return parseKeepingRaw(body) as Header & Content;
}

/** The same message with other header fields. */
export function withHeader(body: string, header: Header): string {
  return joined(header, contentText(body), "}");
}

export function messageRecord(
  tenant: string,
  { to, topic }: Header,
  body: string,
  mailboxes: readonly Mailbox[],
  time: number,
): LogRecord {
  const kind = topic === undefined ? "direct" : "topic";
  return { stamp: randomTag(), time, tenant, kind, target: topic ?? to ?? "", mailboxes, body };
}

/** Refuses a user's JSON that is larger than the limit named `size`, or nested too deeply. */
export function checkJson(name: string, json: RawJson, size: "payload_bytes" | "meta_bytes", limits: Limits): void {
  if (json.depth > limits.nesting) {
    throw new BusError(
      "too_large",
      `${name} is nested ${json.depth} levels deep and the limit is ${limits.nesting}: flatten it`,
    );
  }
  // No character takes more than three bytes for each of its code units, which spares most payloads the count.
  if (json.text.length * 3 <= limits[size]) return;
  const bytes = Buffer.byteLength(json.text);
  if (bytes > limits[size]) {
    throw new BusError(
      "too_large",
      `${name} is ${bytes} bytes and the limit is ${limits[size]}: send a path or a link to it, or split it`,
    );
  }
}

export function checkContent({ payload, meta }: Content, limits: Limits): void {
  checkJson("payload", payload, "payload_bytes", limits);
  if (!meta) return;
  checkJson("meta", meta, "meta_bytes", limits);
  if (!meta.text.startsWith("{")) {
    throw new BusError("invalid_request", `"meta" must be a JSON object, such as {"kind": "review"}`);
  }
}

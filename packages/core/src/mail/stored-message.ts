import { BusError, type Limits, type Message, parseKeepingRaw, type RawJson, randomTag } from "@agentbus/protocol";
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

function headerText(header: Header): string {
  const { msg_group, sender, to, topic, scope, created, reply_to, thread, quiet, replayed, federated_from } = header;
  const ordered = { msg_group, sender, to, topic, scope, created, reply_to, thread, quiet, replayed, federated_from };
  return JSON.stringify(ordered).slice(0, -1);
}

export function messageText(header: Header, { payload, meta }: Content): string {
  // Joining copies the payload out of its request, which a concatenation would keep in memory whole.
  return [headerText(header), PAYLOAD_KEY, payload.text, meta ? `,"meta":${meta.text}}` : "}"].join("");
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
  return headerText(header) + body.slice(body.indexOf(PAYLOAD_KEY));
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

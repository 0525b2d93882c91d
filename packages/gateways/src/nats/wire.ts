import { isUtf8 } from "node:buffer";
import { formatTime, quote, SECOND } from "@agentbus/protocol";
import { type MsgHdrs, headers as newHeaders } from "@nats-io/transport-node";
import { binaryEvent, decodeHeader, encodeHeader, mediaType, textOf } from "../events/binary.ts";
import {
  type Attributes,
  type CloudEvent,
  eventText,
  invalid,
  parseStructured,
  STRUCTURED_TYPE,
  structuredEvent,
} from "../events/event.ts";
import { isObject } from "../json.ts";

export interface NatsMessage {
  readonly subject: string;
  readonly data: Uint8Array;
  readonly headers?: MsgHdrs;
}

/** Marks what a bridge published. It holds the subject, so an answer that copies its request's headers is no echo. */
const BRIDGED = "Agentbus-Bridged";
const TIMEOUT = "Nats-Timeout";
/** The headers that stand for attributes. No other header is read or written: some are orders to the server. */
const HEADERS = {
  ticketid: "Nats-Ticket-Id",
  traceid: "Nats-Trace-Id",
  priority: "Nats-Priority",
  taskid: "Agentbus-Task-Id",
  attempt: "Agentbus-Attempt",
};

export function isEcho({ subject, headers }: NatsMessage): boolean {
  return headers?.get(BRIDGED) === encodeHeader(subject);
}

/** An event in the structured mode, under its type as the subject. */
export function natsMessageOf(event: CloudEvent): Required<NatsMessage> {
  const { attributes } = event;
  const headers = newHeaders();
  headers.set("Content-Type", STRUCTURED_TYPE);
  headers.set(BRIDGED, encodeHeader(attributes.type));
  for (const [attribute, name] of Object.entries(HEADERS)) {
    if (attributes[attribute] !== undefined) headers.set(name, encodeHeader(String(attributes[attribute])));
  }
  const deadline = Date.parse(String(attributes.deadline));
  if (!Number.isNaN(deadline)) headers.set(TIMEOUT, String(Math.floor(deadline / SECOND)));
  return { subject: attributes.type, data: Buffer.from(eventText(event)), headers };
}

function attributesIn(headers: Record<string, string>): Attributes {
  const found: Attributes = {};
  for (const [attribute, name] of Object.entries(HEADERS)) {
    const value = headers[name.toLowerCase()];
    if (value) found[attribute] = decodeHeader(value);
  }
  const timeout = headers[TIMEOUT.toLowerCase()];
  if (!timeout) return found;
  if (!/^\d{1,11}$/.test(timeout)) throw invalid(`${TIMEOUT} is ${quote(timeout)}: give a time in Unix seconds`);
  return { ...found, deadline: formatTime(Number(timeout) * SECOND) };
}

/** NATS clients that predate headers send a structured event with nothing to announce it. */
function unannouncedEvent(data: Uint8Array): unknown {
  if (!Buffer.from(data.buffer, data.byteOffset, data.length).includes('"specversion"') || !isUtf8(data)) return;
  try {
    const parsed = parseStructured(textOf(data));
    return isObject(parsed) && "specversion" in parsed ? parsed : undefined;
  } catch {
    return undefined;
  }
}

/**
 * A native client's message as an event: structured, binary, or a plain body that takes `plain` for its source and id.
 * Its type is always its subject, since that is what the server's permissions have judged.
 */
export function eventIn(
  { subject, data, headers: given }: NatsMessage,
  plain: { source: string; id: string },
): CloudEvent {
  const headers = Object.fromEntries([...(given ?? [])].map(([name, [value = ""]]) => [name.toLowerCase(), value]));
  const isBinary = "ce-specversion" in headers;
  const isAnnounced = mediaType(headers["content-type"]) === STRUCTURED_TYPE;
  const parsed = isAnnounced ? parseStructured(textOf(data)) : isBinary ? undefined : unannouncedEvent(data);
  const defaults = isBinary ? {} : { specversion: "1.0", type: subject, ...plain };
  const event = parsed === undefined ? binaryEvent(headers, data, defaults) : structuredEvent(parsed);
  return { ...event, attributes: { ...attributesIn(headers), ...event.attributes, type: subject } };
}

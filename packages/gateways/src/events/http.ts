import { isUtf8 } from "node:buffer";
import type { AgentBus } from "@agentbus/client";
import { BusError, type FeedItem, type Message, quote, type Reply } from "@agentbus/protocol";
import { sseFrame } from "../sse.ts";
import { binaryEvent, type Headers, mediaType, textOf } from "./binary.ts";
import { enter, type Receipt } from "./enter.ts";
import {
  BATCH_TYPE,
  type CloudEvent,
  eventText,
  invalid,
  parseStructured,
  STRUCTURED_TYPE,
  structuredEvent,
} from "./event.ts";
import { eventOf } from "./leave.ts";

/** Node reads headers as Latin-1. Its own clients write them so, but curl and most others write UTF-8. */
function asSent(headers: Headers): Headers {
  const entries = Object.entries(headers).map(([name, value]) => {
    if (!name.startsWith("ce-")) return [name, value];
    const bytes = Buffer.from(String(value), "latin1");
    return [name, isUtf8(bytes) ? bytes.toString() : value];
  });
  return Object.fromEntries(entries);
}

async function replyTo(bus: AgentBus, read: () => CloudEvent): Promise<Reply<Receipt>> {
  try {
    return { ok: true, ...(await enter(bus, read())) };
  } catch (error) {
    if (error instanceof BusError) return error.toFailure();
    throw error;
  }
}

/** Takes the events of one HTTP request, in any of the three modes. A batch gets a reply for each of its events. */
export function takeEvents(
  bus: AgentBus,
  { headers, body, batchLimit }: { headers: Headers; body: Uint8Array; batchLimit: number },
): Promise<Reply<Receipt> | Reply<Receipt>[]> {
  const { "content-encoding": encoding = "identity", "ce-specversion": version } = headers;
  if (encoding !== "identity") throw invalid(`the body is encoded as ${quote(encoding)}: send it uncompressed`);
  const type = mediaType(headers["content-type"]);
  if (version !== undefined && !type.startsWith("application/cloudevents")) {
    return replyTo(bus, () => binaryEvent(asSent(headers), body));
  }
  if (type !== STRUCTURED_TYPE && type !== BATCH_TYPE) {
    throw invalid(
      `the content type ${quote(type)} is not a CloudEvent's: send ${STRUCTURED_TYPE} or ${BATCH_TYPE}, or set the headers ce-specversion, ce-id, ce-source and ce-type`,
    );
  }
  const parsed = parseStructured(textOf(body));
  if (type === STRUCTURED_TYPE) return replyTo(bus, () => structuredEvent(parsed));
  if (!Array.isArray(parsed)) throw invalid(`a batch is a JSON list: send one event as ${STRUCTURED_TYPE}`);
  if (parsed.length > batchLimit) {
    throw new BusError("too_large", `the batch has ${parsed.length} events and the limit is ${batchLimit}: split it`);
  }
  // They start in order, which the hub keeps, and so share a commit.
  return Promise.all(parsed.map((item) => replyTo(bus, () => structuredEvent(item))));
}

/** A live feed, read with raw payloads, as server-sent events. */
export async function* eventFrames(hubId: string, feed: AsyncIterable<FeedItem<Message>>): AsyncGenerator<string> {
  try {
    for await (const item of feed) {
      yield "dropped" in item
        ? sseFrame(JSON.stringify(item), "dropped")
        : sseFrame(eventText(eventOf(hubId, item.message)));
    }
  } catch (error) {
    if (!(error instanceof BusError)) throw error;
    yield sseFrame(JSON.stringify(error.toFailure()), "error");
  }
}

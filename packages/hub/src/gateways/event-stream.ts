import type { ServerResponse } from "node:http";
import { SECOND } from "@agentbus/protocol";
import { writeAndDrain } from "../http/exchange.ts";

/** Well within the idle time of common proxies. */
const KEEP_ALIVE_MS = 15 * SECOND;

const HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-cache, no-transform",
  // Otherwise nginx holds events back until it has a buffer full.
  "x-accel-buffering": "no",
};

/** Answers with server-sent events, and takes the next one only once the client has room for it. */
export async function sendEventStream(response: ServerResponse, frames: AsyncIterable<string>): Promise<void> {
  response.writeHead(200, HEADERS).flushHeaders();
  const keepAlive = setInterval(() => response.writableNeedDrain || response.write(":\n\n"), KEEP_ALIVE_MS);
  try {
    for await (const frame of frames) await writeAndDrain(response, frame);
    response.end();
  } finally {
    clearInterval(keepAlive);
  }
}

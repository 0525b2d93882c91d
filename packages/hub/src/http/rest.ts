import type { IncomingMessage, ServerResponse } from "node:http";
import { actionNamed, type Caller } from "@agentbus/core";
import { BusError, KIB, parseKeepingRaw, type Reply, stringify } from "@agentbus/protocol";
import type { Engine } from "../engine.ts";
import { type WireCall, wireBatch, wireCall } from "./calls.ts";
import { JSON_HEADERS, readBody, sendReply, signalOf, writeAndDrain } from "./exchange.ts";

const CHUNK_CHARACTERS = 256 * KIB;

/** `POST /graph/bus`: one action, or a batch of them. */
export async function answerRest(engine: Engine, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { doors, config } = engine;
  const caller = await engine.authenticate(request.headers.authorization);
  const text = await readBody(request, config.limits.request_bytes);
  if (text === "") throw new BusError("invalid_request", 'the body is empty: send JSON such as {"action": "status"}');
  const body = parseKeepingRaw(text);
  if (Array.isArray(body)) return answerBatch(engine, caller, wireBatch(body, config.limits), response);
  const { action, input } = wireCall(body);
  const signal = actionNamed(action)?.waits && signalOf(response);
  sendReply(response, await doors.call(caller, action, input, signal));
}

/**
 * Each action sees the effect of those before it. Sends that follow each other keep their order anyway, so they run
 * together and share a commit. Replies go out as they come, so a batch of large ones is never held whole.
 */
async function answerBatch(
  { doors }: Engine,
  caller: Caller,
  calls: WireCall[],
  response: ServerResponse,
): Promise<void> {
  const signal = signalOf(response);
  const run = ({ action, input }: WireCall): Promise<Reply> => doors.call(caller, action, input, signal);
  response.writeHead(200, JSON_HEADERS);
  let unwritten = "[";
  for (let start = 0, end = 1; start < calls.length && !signal.aborted; start = end++) {
    while (calls[start]?.action === "send" && calls[end]?.action === "send") end++;
    const replies = await Promise.all(calls.slice(start, end).map(run));
    unwritten += (start > 0 ? "," : "") + stringify(replies).slice(1, -1);
    if (unwritten.length < CHUNK_CHARACTERS) continue;
    await writeAndDrain(response, unwritten);
    unwritten = "";
  }
  response.end(`${unwritten}]\n`);
}

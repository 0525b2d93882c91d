import {
  A2A_ERROR_CODE,
  ERROR_INFO_TYPE,
  RequestMalformedError,
  toJsonRpcError,
  VersionNotSupportedError,
} from "@a2a-js/sdk/errors";
import { JsonRpcTransportHandler, ServerCallContext } from "@a2a-js/sdk/server";
import type { AgentBus } from "@agentbus/client";
import { BusError, errorMessage, parseEnvelope, quote, stringify } from "@agentbus/protocol";
import { isObject, type JsonObject } from "../json.ts";
import { sseFrame } from "../sse.ts";
import { A2A_VERSION } from "./card.ts";
import { TaskRequests } from "./handler.ts";

export interface A2aRequest {
  /** A client with raw payloads, and the name that it acts under. */
  readonly bus: AgentBus;
  readonly agent: string;
  readonly body: string;
  /** The `A2A-Version` header. */
  readonly version: string | undefined;
  /** Aborts when the client has gone. */
  readonly signal: AbortSignal;
}

/** A JSON-RPC reply, with the hub's refusal if that should set the HTTP status, or server-sent events. */
export type A2aAnswer = { body: string; refusal?: BusError } | { frames: AsyncIterable<string> };

/** The SDK passes these members along untouched, so they can stay text on the way through it. */
const RAW_KEYS = new Set(["data", "metadata"]);
/** JSON-RPC leaves this code to the server, and A2A does not use it. */
const REFUSED = -32000;

const failure = (id: unknown, error: object): string => stringify({ jsonrpc: "2.0", id: id ?? null, error });

function errorOf(error: unknown): object {
  if (!(error instanceof BusError)) return toJsonRpcError(error);
  const info = { "@type": ERROR_INFO_TYPE, reason: error.code.toUpperCase(), domain: "agentbus" };
  return { code: REFUSED, message: error.message, data: [info] };
}

/** The SDK would turn any other text into "[object Object]", and fail on a part that is no object. */
function checkMessage({ params }: JsonObject): void {
  if (!isObject(params) || !isObject(params.message)) return;
  const { messageId, contextId, taskId, parts } = params.message;
  for (const [name, id] of Object.entries({ messageId, contextId, taskId })) {
    if (typeof (id ?? "") === "object")
      throw new RequestMalformedError(`"message.${name}" is ${quote(id)}: give some text`);
  }
  if (!Array.isArray(parts)) return;
  const index = parts.findIndex((part) => !isObject(part) || typeof (part.text ?? "") !== "string");
  if (index >= 0) throw new RequestMalformedError(`part ${index} is malformed: write {"text": "..."} or {"data": ...}`);
}

async function* framesOf(id: unknown, first: unknown, rest: AsyncIterable<unknown>): AsyncGenerator<string> {
  yield sseFrame(stringify(first));
  try {
    for await (const reply of rest) yield sseFrame(stringify(reply));
  } catch (error) {
    yield sseFrame(failure(id, errorOf(error)), "error");
  }
}

/** Answers one A2A request over JSON-RPC. The SDK's Express handler is not used: it would round 64-bit integers. */
export async function answerA2a({ bus, agent, body, version, signal }: A2aRequest): Promise<A2aAnswer> {
  let request: unknown;
  try {
    request = parseEnvelope(body, RAW_KEYS);
  } catch (error) {
    return { body: failure(null, { code: A2A_ERROR_CODE.PARSE_ERROR, message: errorMessage(error) }) };
  }
  if (!isObject(request)) {
    const message = "the body is not a JSON object: send one JSON-RPC request at a time";
    return { body: failure(null, { code: A2A_ERROR_CODE.INVALID_REQUEST, message }) };
  }
  const { id } = request;
  const handler = new TaskRequests(bus, agent, signal);
  try {
    if (version?.split(".", 2).join(".") !== A2A_VERSION) {
      const asked = version ? `version ${quote(version)}` : "a request without a version, which means 0.3,";
      throw new VersionNotSupportedError(`${asked} is not supported: send the header A2A-Version: ${A2A_VERSION}`);
    }
    checkMessage(request);
    const context = new ServerCallContext({ requestedVersion: A2A_VERSION });
    const reply = await new JsonRpcTransportHandler(handler).handle({ params: {}, ...request }, context);
    if (handler.refusal) throw handler.refusal;
    if (!(Symbol.asyncIterator in reply)) return { body: stringify(reply) };
    // What fails before the first event is a plain reply, and not a stream.
    return { frames: framesOf(id, (await reply.next()).value, reply) };
  } catch (error) {
    return { body: failure(id, errorOf(error)), refusal: error instanceof BusError ? error : undefined };
  }
}

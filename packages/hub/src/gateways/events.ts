import type { IncomingMessage, ServerResponse } from "node:http";
import { eventFrames, takeEvents } from "@agentbus/gateways";
import { BusError, PATHS, quote, stringify, suggestion } from "@agentbus/protocol";
import type { Engine } from "../engine.ts";
import { headOf, readBytes, sendReply, signalOf } from "../http/exchange.ts";
import { inProcessClient } from "../in-process.ts";
import { sendEventStream } from "./event-stream.ts";

/** The token must allow both, as in any call. */
const IDENTITY = ["agent_id", "tenant"];

function queryOf({ url = "" }: IncomingMessage, known: string[]): Record<string, string | undefined> {
  const query: Record<string, string> = {};
  for (const [name, value] of new URLSearchParams(url.includes("?") ? url.slice(url.indexOf("?")) : "")) {
    if (!known.includes(name)) {
      throw new BusError(
        "invalid_request",
        `${PATHS.events} has no parameter ${quote(name)}: ${suggestion(name, known)}`,
      );
    }
    if (name in query) throw new BusError("invalid_request", `${quote(name)} is given twice: give it once`);
    query[name] = value;
  }
  return query;
}

/** `POST /events`: CloudEvents in. */
export async function answerEvents(engine: Engine, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { limits } = engine.config;
  const { headers } = request;
  const caller = await engine.authenticate(headers.authorization);
  const { agent_id: agent, tenant } = queryOf(request, IDENTITY);
  const body = await readBytes(request, limits.request_bytes);
  const bus = inProcessClient(engine.doors, caller, { agent, tenant, rawPayloads: true });
  const answer = await takeEvents(bus, { headers, body, batchLimit: limits.batch });
  if (!Array.isArray(answer)) return sendReply(response, answer);
  // Most senders look only at the status, so it is a failure's, and first one that is worth a retry.
  const failures = answer.filter((reply) => !reply.ok);
  const passing = failures.find(({ error }) => error.code === "unavailable" || error.retry_after_ms !== undefined);
  const text = `${stringify(answer)}\n`;
  const head = headOf(passing ?? failures[0] ?? { ok: true }, text);
  response.writeHead(head.status, head.headers).end(text);
}

/** `GET /events`: live topic traffic out. */
export async function followEvents(engine: Engine, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const caller = await engine.authenticate(request.headers.authorization);
  const { agent_id: agent, tenant, topic } = queryOf(request, ["topic", ...IDENTITY]);
  const bus = inProcessClient(engine.doors, caller, { agent, tenant, rawPayloads: true });
  const feed = await bus.listen({ topic }, { signal: signalOf(response) });
  await sendEventStream(response, eventFrames(engine.hubId, feed));
}

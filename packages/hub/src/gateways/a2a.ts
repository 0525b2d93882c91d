import type { IncomingMessage, ServerResponse } from "node:http";
import type { Caller } from "@agentbus/core";
import { answerA2a as answer } from "@agentbus/gateways";
import type { Engine } from "../engine.ts";
import { headOf, readBody, signalOf } from "../http/exchange.ts";
import { inProcessClient } from "../in-process.ts";
import { sendEventStream } from "./event-stream.ts";

/** The role `a2a` opens no door by itself. Here alone, where only its own tasks are in reach, it counts as an agent. */
function withinA2a(caller: Caller): Caller {
  return caller.roles.includes("a2a") ? { ...caller, roles: ["agent"] } : caller;
}

/** `POST /a2a`: A2A over JSON-RPC, as the token's subject. */
export async function answerA2a(engine: Engine, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const caller = await engine.authenticate(request.headers.authorization);
  const reply = await answer({
    body: await readBody(request, engine.config.limits.request_bytes),
    bus: inProcessClient(engine.doors, withinA2a(caller), { rawPayloads: true }),
    agent: caller.sub,
    version: request.headers["a2a-version"]?.toString(),
    signal: signalOf(response),
  });
  if ("frames" in reply) return sendEventStream(response, reply.frames);
  const { status, headers } = headOf(reply.refusal?.toFailure() ?? { ok: true }, reply.body);
  response.writeHead(status, headers).end(reply.body);
}

import type { IncomingMessage, ServerResponse } from "node:http";
import { DEFAULT_RESULT_BYTES, runTool, type ToolContext } from "@agentbus/client/tools";
import type { Engine } from "../engine.ts";
import { inProcessClient } from "../in-process.ts";
import { readBody, signalOf } from "./exchange.ts";

let mcp: Promise<typeof import("@agentbus/mcp")> | undefined;

/** `/mcp`: the agent tools, with all the rights of the request's token and no others. */
export async function answerMcp(engine: Engine, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const caller = await engine.authenticate(request.headers.authorization);
  const body = await readBody(request, engine.config.limits.request_bytes);
  const context: ToolContext = {
    bus: inProcessClient(engine.doors, caller, { rawPayloads: true }),
    agent: caller.sub,
    roles: caller.roles,
    reach: "token",
    maxResultBytes: DEFAULT_RESULT_BYTES,
  };
  // Loaded on first use: a hub whose agents all come through the stdio bridge never needs the MCP SDK.
  mcp ??= import("@agentbus/mcp");
  await (await mcp).answerOverHttp({
    request,
    response,
    body,
    callTool: (name, args, call) => runTool(context, name, args, call),
    gone: () => signalOf(response),
  });
}

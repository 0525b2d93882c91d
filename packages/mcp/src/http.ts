import type { IncomingMessage, ServerResponse } from "node:http";
import { errorMessage } from "@agentbus/protocol";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  classifyInboundRequest,
  createMcpHandler,
  isJsonContentType,
  PARSE_ERROR,
  SERVER_INFO_META_KEY,
  SUPPORTED_PROTOCOL_VERSIONS,
} from "@modelcontextprotocol/server";
import { parseMessage } from "./parse.ts";
import { type CallTool, createServer, isTool, mcpResult, SERVER_INFO } from "./server.ts";

/** A request whose token, Host, Origin and size have been checked. */
export interface HttpExchange {
  request: IncomingMessage;
  response: ServerResponse;
  body: string;
  callTool: CallTool;
  /** Gives a signal that aborts if the client goes. */
  gone(): AbortSignal;
}

interface ToolRequest {
  id: string | number;
  method: string;
  params: { name: string; arguments?: Record<string, unknown> };
}

const CURRENT_REVISION = "2026-07-28";
const PLAIN_PARAMS = new Set(["name", "arguments", "_meta"]);
const CURRENT_RESULT = { resultType: "complete", _meta: { [SERVER_INFO_META_KEY]: SERVER_INFO } };

const sdk = createMcpHandler(({ authInfo }) => createServer(authInfo?.extra?.callTool as CallTool), {
  responseMode: "sse",
});

function answerWithSdk({ request, response, callTool }: HttpExchange, parsedBody: unknown): Promise<void> {
  const authInfo = { token: "", clientId: "", scopes: [], extra: { callTool } };
  // The adapter would serialise the body again, which a raw payload does not allow, so it gets an empty one.
  return toNodeHandler({ fetch: (web) => sdk.fetch(web, { authInfo, parsedBody }) })(request, response, {});
}

/**
 * What a result must add for the revision of a faultless tool call. The SDK builds a server for each request, which takes
 * several times as long as a send, so such a call is answered directly. Anything else gives nothing, and goes to the SDK.
 */
function plainToolCall({ headers }: IncomingMessage, body: unknown): object | undefined {
  const { id, method, params } = (body ?? {}) as Partial<ToolRequest>;
  if (method !== "tools/call" || id === undefined || !params || !isTool(params.name)) return undefined;
  const { arguments: args = {} } = params;
  if (args?.constructor !== Object || !Object.keys(params).every((key) => PLAIN_PARAMS.has(key))) return undefined;
  const { accept = "", "content-type": type = "" } = headers;
  if (!isJsonContentType(type) || !accept.includes("application/json") || !accept.includes("text/event-stream")) {
    return undefined;
  }
  const revision = headers["mcp-protocol-version"] as string | undefined;
  const route = classifyInboundRequest({ httpMethod: "POST", protocolVersionHeader: revision, body });
  if (route.kind === "legacy") return !revision || SUPPORTED_PROTOCOL_VERSIONS.includes(revision) ? {} : undefined;
  const isCurrent = route.kind === "modern" && revision === CURRENT_REVISION;
  return isCurrent && headers["mcp-method"] === method && headers["mcp-name"] === params.name
    ? CURRENT_RESULT
    : undefined;
}

function sendJson(response: ServerResponse, status: number, message: object): void {
  const text = JSON.stringify({ jsonrpc: "2.0", ...message });
  response
    .writeHead(status, { "content-type": "application/json", "content-length": Buffer.byteLength(text) })
    .end(text);
}

/** MCP over streamable HTTP, in the current revision and the older ones. It keeps nothing between requests. */
export async function answerOverHttp(exchange: HttpExchange): Promise<void> {
  const { request, response, body, callTool, gone } = exchange;
  let message: unknown;
  try {
    if (request.method === "POST") message = parseMessage(body);
  } catch (error) {
    return sendJson(response, 400, { id: null, error: { code: PARSE_ERROR, message: errorMessage(error) } });
  }
  const additions = plainToolCall(request, message);
  if (!additions) return answerWithSdk(exchange, message);
  const { id, params } = message as ToolRequest;
  const mayWait = params.name === "graph_bus" || params.arguments?.wait_ms !== undefined;
  const signal = mayWait ? gone() : undefined;
  try {
    const result = await callTool(params.name, params.arguments, { signal });
    sendJson(response, 200, { id, result: { ...mcpResult(result), ...additions } });
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
}

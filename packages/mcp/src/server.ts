import { busCapabilityPrompt, type CallContext, TOOL_DEFINITIONS, type ToolResult } from "@agentbus/client/tools";
import { VERSION } from "@agentbus/protocol";
import { type CallToolResult, INVALID_PARAMS, ProtocolError, Server, type Tool } from "@modelcontextprotocol/server";

export type CallTool = (name: string, args: object | undefined, call: CallContext) => Promise<ToolResult>;

export const SERVER_INFO = { name: "agentbus", version: VERSION };

export function isTool(name: unknown): name is string {
  return TOOL_DEFINITIONS.some((tool) => tool.name === name);
}

/** Text alone: a host that finds `structuredContent` parses it, which rounds 64-bit integers and drops the layout. */
export function mcpResult({ text, isError }: ToolResult): CallToolResult {
  return { content: [{ type: "text", text }], isError };
}

/** The agent tools as an MCP server, for any transport and revision. */
export function createServer(callTool: CallTool): Server {
  const server = new Server(SERVER_INFO, { capabilities: { tools: {} }, instructions: busCapabilityPrompt() });
  server.setRequestHandler("tools/list", () => ({ tools: TOOL_DEFINITIONS as unknown as Tool[] }));
  server.setRequestHandler("tools/call", async ({ params }, { mcpReq: { id, signal, _meta } }) => {
    if (!isTool(params.name)) throw new ProtocolError(INVALID_PARAMS, "unknown tool: tools/list gives their names");
    return mcpResult(await callTool(params.name, params.arguments, { id, signal, meta: _meta }));
  });
  return server;
}

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OldStdioTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as OldHttpTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { onTestFinished } from "vitest";
import { AGENTBUS, cleanEnvironment } from "./hub-process.ts";

/** The official client of the 2026-07-28 revision, or that of the revisions before it. */
export type Revision = "current" | "old";

export const REVISIONS: Revision[] = ["current", "old"];

/** The words that run the command in this checkout. */
export const OWN_COMMAND = [process.execPath, AGENTBUS];

export type McpAgent = Awaited<ReturnType<typeof mcpAgent>>;

export async function mcpAgent(revision: Revision, transport: object) {
  const info = { name: "test", version: "1" };
  const client =
    revision === "old"
      ? new OldClient(info)
      : new Client(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
  onTestFinished(() => client.close());
  await client.connect(transport as never);
  /** A tool's result as the model reads it. */
  async function text(name: string, args: object = {}, options: { signal?: AbortSignal } = {}) {
    const params = { name, arguments: { ...args } };
    const result = await (client instanceof Client
      ? client.callTool(params, options)
      : client.callTool(params, undefined, options));
    return (result.content as [{ text: string }])[0].text;
  }
  const call = async (...args: Parameters<typeof text>) => JSON.parse(await text(...args));
  return {
    client,
    text,
    call,
    act: (action: string, params: object = {}) => call("graph_bus", { action, params }),
    get pid() {
      return (transport as StdioClientTransport).pid as number;
    },
  };
}

export function overHttp(revision: Revision, url: string, token: string) {
  const Transport = revision === "old" ? OldHttpTransport : StreamableHTTPClientTransport;
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  return mcpAgent(revision, new Transport(new URL("/mcp", url), { requestInit }));
}

export interface BridgeOptions {
  home: string;
  args?: string[];
  env?: Record<string, string>;
  cwd?: string;
  command?: string[];
}

/** `agentbus mcp`, run by a real client. */
export function overStdio(revision: Revision, { home, args = [], env, cwd, command = OWN_COMMAND }: BridgeOptions) {
  const Transport = revision === "old" ? OldStdioTransport : StdioClientTransport;
  const [program = "", ...words] = [...command, "mcp", ...args];
  const settings = cleanEnvironment({ AGENT_BUS_HOME: home, ...env });
  return mcpAgent(revision, new Transport({ command: program, args: words, env: settings, cwd, stderr: "ignore" }));
}

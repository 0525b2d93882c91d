// The MCP SDK's server as its documentation sets it up, with as many tools as a hub has, each of which does nothing.
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";

const handler = createMcpHandler(() => {
  const server = new McpServer({ name: "empty", version: "1" });
  for (const name of ["bus_join", "bus_peers", "bus_send", "bus_check", "graph_bus"]) {
    server.registerTool(name, {}, () => ({ content: [] }));
  }
  return server;
});

process.on("disconnect", () => process.exit());
const server = createServer(toNodeHandler(handler)).listen(0, "127.0.0.1", () => {
  process.send?.(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});

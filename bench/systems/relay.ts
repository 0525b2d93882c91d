// A yardstick, not a peer: what the load and Node's sockets reach when the server stores and checks nothing.
import { fork } from "node:child_process";
import { once } from "node:events";
import { type AgentBus, createClient } from "@agentbus/client";
import type { Server, System } from "../system.ts";
import { hubDriver } from "./agentbus.ts";
import { restClient } from "./agentbus-rest.ts";

async function startRelay(over: "sdk" | "rest"): Promise<Server> {
  const server = fork(new URL("relay-server.ts", import.meta.url));
  const [url] = await once(server, "message");
  const clients: AgentBus[] = [];
  return hubDriver({
    version: "a relay that stores and checks nothing",
    async connect(token) {
      if (over === "rest") return restClient(url, token);
      const client = createClient({ url, token });
      clients.push(client);
      return client;
    },
    async stop() {
      await Promise.all(clients.map((client) => client.close()));
      server.disconnect();
    },
  });
}

export const relay: System = { name: "relay", needs: [], start: () => startRelay("sdk") };
export const restRelay: System = { name: "relay-rest", needs: [], start: () => startRelay("rest") };

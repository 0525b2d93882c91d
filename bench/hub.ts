import { type AgentBus, connect, createClient } from "@agentbus/client";
import { VERSION } from "@agentbus/protocol";
import { type BrokerName, startBroker, temporaryFolder } from "../test/brokers/index.ts";
import { HubProcess } from "../test/support/hub-process.ts";

export interface BenchHub {
  process: HubProcess;
  version: string;
  owner: AgentBus;
  token(name: string): Promise<string>;
  /** An SDK client with a connection and an agent token of its own. */
  connect(name: string): Promise<AgentBus>;
  stop(): Promise<void>;
}

/** A hub as shipped, in its own process. `BENCH_HUB_FLAGS` passes flags to its Node, such as `--cpu-prof`. */
export async function startBenchHub(backend?: BrokerName): Promise<BenchHub> {
  const broker = backend && (await startBroker(backend, { benchmark: true }));
  const home = await temporaryFolder("hub");
  const nodeArgs = process.env.BENCH_HUB_FLAGS?.split(" ");
  const hub = await HubProcess.start({ home: home.path, env: broker?.env, nodeArgs });
  const owner = createClient({ url: hub.url, token: hub.ownerToken });
  const clients = [owner];
  const token = async (name: string): Promise<string> => (await owner.call("create_token", { name })).token;
  return {
    process: hub,
    version: `AgentBus ${VERSION} on ${backend ?? "embedded"}`,
    owner,
    token,
    async connect(name) {
      const client = await connect({ url: hub.url, token: await token(name) });
      clients.push(client);
      return client;
    },
    async stop() {
      await Promise.all(clients.map((client) => client.close()));
      await hub.kill("SIGTERM");
      await Promise.all([broker?.stop(), home.remove()]);
    },
  };
}

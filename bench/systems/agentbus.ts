import type { AgentBus } from "@agentbus/client";
import type { BrokerName } from "../../test/brokers/index.ts";
import { type BenchHub, startBenchHub } from "../hub.ts";
import type { Payload } from "../payload.ts";
import type { Driver, Reader, ReaderOptions, System } from "../system.ts";

/** What the benchmark uses of a client. */
export type Client = Pick<AgentBus, "send" | "receive" | "ack" | "subscribe">;

const WAIT_MS = 30_000;

export function hubDriver(hub: BenchHub, connect: (name: string) => Promise<Client> = hub.connect): Driver {
  let stopping = false;

  function read(client: Client, { window, onMessage }: ReaderOptions): Reader {
    let cursor = "";
    // A function of its own, so that the last batch is garbage while the next is awaited.
    const readBatch = async (): Promise<void> => {
      const batch = await client.receive({ since: cursor, wait_ms: WAIT_MS, limit: window });
      cursor = batch.cursor;
      for (const { payload } of batch.messages) onMessage(payload as Payload);
    };
    const loop = async (): Promise<never> => {
      for (;;) await readBatch();
    };
    loop().catch((error: Error) => {
      if (!stopping) throw error;
    });
    return { acknowledged: () => client.ack({ cursor }) };
  }

  return {
    version: hub.version,
    async openReader(route, options) {
      const client = await connect(options.name);
      await (route.kind === "topic" ? client.subscribe({ topic: route.name }) : client.receive());
      return read(client, options);
    },
    async openSender({ kind, name: target }, name) {
      const client = await connect(name);
      return {
        send: (payload) => client.send(kind === "topic" ? { topic: target, payload } : { to: target, payload }),
      };
    },
    stop() {
      stopping = true;
      return hub.stop();
    },
  };
}

/** A hub through the SDK, on the embedded log or on a broker. */
export function agentbusOn(backend?: BrokerName): System {
  return {
    name: backend ? `agentbus-on-${backend}` : "agentbus",
    needs: backend ? [backend] : [],
    start: async () => hubDriver(await startBenchHub(backend)),
  };
}

import { type LoadClient, sdkDriver } from "@agentbus/client/load";
import type { BrokerName } from "../../test/brokers/index.ts";
import { type BenchHub, startBenchHub } from "../hub.ts";
import type { Server, System } from "../system.ts";

interface Driven extends Pick<BenchHub, "version" | "stop"> {
  connect(name: string): Promise<LoadClient>;
}

export function hubDriver(hub: Driven): Server {
  let stopping = false;
  const onReadFailure = (error: unknown): void => {
    if (!stopping) throw error;
  };
  return {
    ...sdkDriver(hub.connect, onReadFailure),
    version: hub.version,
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

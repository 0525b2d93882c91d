import { setTimeout as sleep } from "node:timers/promises";
import type { Broker } from "../../brokers/index.ts";
import type { FaultProxy } from "../../support/fault-proxy.ts";
import type { HubProcess } from "../../support/hub-process.ts";
import { trace } from "../machine.ts";

export interface Fault {
  readonly name: string;
  /** How often it is drawn, beside the others. Those that take seconds to recover from are rarer. */
  readonly weight: number;
  /** Breaks something, and mends it after `holdMs`. */
  inject(holdMs: number): Promise<unknown>;
}

/** Each waits for traffic first, so that no fault is counted which met nothing. */
export function networkFaults(path: string, proxy: FaultProxy): Fault[] {
  const fault = (what: string, weight: number, begin: () => void, end = () => {}): Fault => ({
    name: `${path}: ${what}`,
    weight,
    async inject(holdMs) {
      await proxy.nextData("toServer");
      begin();
      await sleep(holdMs);
      end();
      proxy.heal();
    },
  });
  const cut = () => proxy.cut();
  return [
    fault("reset", 4, cut),
    fault("refused", 2, () => proxy.refuse()),
    fault("partition", 4, () => proxy.partition()),
    fault("replies lost", 4, () => proxy.partition("toClient"), cut),
    fault("requests lost", 4, () => proxy.partition("toServer"), cut),
  ];
}

export function halfOpen(path: string, proxy: FaultProxy): Fault {
  const inject = () => proxy.nextData("toServer").then(() => proxy.halfOpen());
  return { name: `${path}: half-open`, weight: 1, inject };
}

export async function pause({ pid }: HubProcess, ms: number) {
  process.kill(pid, "SIGSTOP");
  await sleep(ms);
  process.kill(pid, "SIGCONT");
}

export function processFaults(role: string, hub: () => HubProcess): Fault[] {
  async function stopAndStart() {
    const stopped = hub();
    const code = await stopped.kill("SIGTERM");
    if (code !== 0) throw new Error(`on SIGTERM the hub exited with ${code}:\n${stopped.log.slice(-2000)}`);
    await stopped.restart();
  }
  return [
    { name: `${role}: kill -9`, weight: 3, inject: () => hub().restart() },
    { name: `${role}: SIGTERM`, weight: 1, inject: stopAndStart },
    { name: `${role}: paused`, weight: 3, inject: (holdMs) => pause(hub(), holdMs) },
  ];
}

export function brokerKill(role: string, broker: Broker): Fault {
  return { name: `${role}: kill -9`, weight: 1, inject: () => broker.restart() };
}

export function brokerFaults(broker: Broker): Fault[] {
  const proxy = broker.proxy as FaultProxy;
  return [...networkFaults("hub to broker", proxy), halfOpen("hub to broker", proxy), brokerKill("broker", broker)];
}

export function diskFaults(hub: HubProcess): Fault[] {
  const failures = {
    full: ["pwrite64", "ENOSPC"],
    "read-only": ["pwrite64", "EROFS"],
    "sync fails": ["fsync,fdatasync", "EIO"],
  };
  return Object.entries(failures).map(([what, [calls, error]]) => ({
    name: `disk: ${what}`,
    weight: 2,
    async inject(holdMs) {
      // The fault counts only once a call has really failed.
      for (let failed = false; !failed; ) {
        const tracer = await trace(hub.pid, ["-e", `trace=${calls}`, "-e", `inject=${calls}:error=${error}`]);
        await sleep(100 + holdMs);
        failed = (await tracer.stop()).some((line) => line.includes("(INJECTED)"));
      }
    },
  }));
}

import { type BenchHub, startBenchHub } from "./hub.ts";
import type { Contender, Figures, Settings } from "./row.ts";
import { hubDriver } from "./systems/agentbus.ts";
import { latency } from "./traffic.ts";

const LOAD_WINDOW = 1000;

/** Makes `count` calls, a window of them at a time. */
export async function repeat(count: number, call: (index: number) => Promise<unknown>): Promise<void> {
  for (let start = 0; start < count; start += LOAD_WINDOW) {
    await Promise.all(Array.from({ length: Math.min(LOAD_WINDOW, count - start) }, (_, index) => call(start + index)));
  }
}

/** Puts a load on a fresh hub, and gives what measures that hub beside its ping. */
export type Load = (hub: BenchHub, settings: Settings) => Promise<(seconds: number) => Promise<Figures>>;

export function loadedHub(name: string, load: Load): Contender {
  return {
    name,
    needs: [],
    async prepare(settings) {
      const hub = await startBenchHub();
      const measure = await load(hub, settings);
      const ping = await latency({ name, needs: [], start: async () => hubDriver(hub) }).prepare(settings);
      return { ...ping, run: async (seconds) => ({ ...(await measure(seconds)), ...(await ping.run(seconds)) }) };
    },
  };
}

/** What a loaded hub's ping is compared with. */
export const emptyHub: Contender = loadedHub("agentbus-empty", async () => async () => ({}));

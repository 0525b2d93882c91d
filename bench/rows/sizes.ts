import type { AgentBus } from "@agentbus/client";
import { type Payload, payloadMaker } from "@agentbus/client/load";
import { startBenchHub } from "../hub.ts";
import { repeat } from "../loaded-hub.ts";
import { median } from "../median.ts";
import type { Contender, Figures, Row } from "../row.ts";

/** Fills a hub to `size`, and gives the calls to time. */
type Fill = (bus: AgentBus, size: number, payload: Payload) => Promise<Record<string, () => Promise<unknown>>>;

const FILLS: Record<string, [usualSize: number, fill: Fill]> = {
  subscriptions: [
    10_000,
    async (bus, size, payload) => {
      await repeat(size, (n) => bus.as(`agent-${n % 1000}`).subscribe({ topic: `team${n}.*.done` }));
      let n = 0;
      return { send: () => bus.send({ topic: `team${n % size}.job${n++}.done`, payload }) };
    },
  ],
  history: [
    10_000,
    async (bus, size, payload) => {
      await repeat(size, (n) => bus.send({ topic: `news.${n % 50}`, payload }));
      return { list: () => bus.call("history", {}), search: () => bus.call("history", { text: "in no message" }) };
    },
  ],
  roster: [
    1000,
    async (bus, size) => {
      await repeat(size, (n) =>
        bus.as(`agent-${n}`).register({ capabilities: [`skill-${n % 100}`], summary: "reviewing" }),
      );
      return { list: () => bus.roster(), search: () => bus.roster({ capability: "skill-7" }) };
    },
  ],
  "dead-letters": [
    10_000,
    async (bus, size, payload) => {
      await repeat(size, async (n) => {
        const { msg_group } = await bus.send({ to: `agent-${n % 1000}`, payload });
        await bus.as(`agent-${n % 1000}`).call("reject", { msg_group, reason: "cannot parse" });
      });
      return { list: () => bus.call("read_dlq", {}), search: () => bus.call("read_dlq", { text: "in no letter" }) };
    },
  ],
};

async function medianTime(call: () => Promise<unknown>, seconds: number): Promise<number> {
  const times: number[] = [];
  for (const end = performance.now() + seconds * 1000; times.length === 0 || performance.now() < end; ) {
    const start = performance.now();
    await call();
    times.push(performance.now() - start);
  }
  return median(times);
}

function filledHub(name: string, size: number, fill: Fill): Contender {
  return {
    name: `${name}-${size}`,
    needs: [],
    async prepare({ payloadBytes }) {
      const hub = await startBenchHub();
      const calls = Object.entries(await fill(hub.owner, size, payloadMaker(payloadBytes)(0)));
      async function run(seconds: number): Promise<Figures> {
        const figures: Figures = {};
        for (const [metric, call] of calls) figures[metric] = await medianTime(call, seconds / calls.length);
        return figures;
      }
      return { version: hub.version, run, stop: hub.stop };
    },
  };
}

export const sizes: Row = {
  name: "sizes",
  shape: "one call on a hub that holds a usual amount, and ten times that; a search reads everything",
  metrics: {
    send: { unit: "ms to send", better: "lower" },
    list: { unit: "ms to list", better: "lower" },
    search: { unit: "ms to search", better: "lower" },
  },
  contenders: Object.entries(FILLS).flatMap(([name, [size, fill]]) =>
    [size, 10 * size].map((each) => filledHub(name, each, fill)),
  ),
  targets: [],
};

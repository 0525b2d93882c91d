import { setTimeout as sleep } from "node:timers/promises";
import { LONG_POLL_MS, SECOND } from "@agentbus/protocol";
import { emptyHub, loadedHub, repeat } from "../loaded-hub.ts";
import { usageOf } from "../process-usage.ts";
import type { Row } from "../row.ts";

const AGENTS = 10_000;

const waiting = loadedHub("agentbus-idle", async (hub) => {
  await repeat(AGENTS, async (index) => {
    const agent = await hub.connect(`idle-${index}`);
    void agent.messages().next();
  });
  const { pid } = hub.process;
  const before = usageOf(pid).cpuSeconds;
  // One whole long poll, so that every agent's renewal counts once.
  await sleep(LONG_POLL_MS);
  const cpu = (100 * (usageOf(pid).cpuSeconds - before)) / (LONG_POLL_MS / SECOND);
  return async () => ({ memory: usageOf(pid).memory, cpu });
});

export const idle: Row = {
  name: "idle",
  shape: `${AGENTS} agents wait for mail, each with its own token and connection`,
  metrics: {
    memory: { unit: "MB", better: "lower" },
    cpu: { unit: "% of a core", better: "lower" },
    latency: { unit: "ms", better: "lower" },
  },
  contenders: [waiting, emptyHub],
  targets: [
    { subject: waiting.name, metric: "memory", floor: 300, goal: 150 },
    { subject: waiting.name, metric: "cpu", floor: 2, goal: 2 },
    { subject: waiting.name, metric: "latency", against: [emptyHub.name], floor: 2, goal: 2 },
  ],
};

import { payloadMaker } from "@agentbus/client/load";
import { emptyHub, loadedHub, repeat } from "../loaded-hub.ts";
import { usageOf } from "../process-usage.ts";
import type { Row } from "../row.ts";

const MESSAGES = 1_000_000;
const MAILBOXES = 1000;

const backlogged = loadedHub("agentbus-backlog", async (hub, { payloadBytes }) => {
  const sender = await hub.connect("filler");
  const payload = payloadMaker(payloadBytes);
  await repeat(MESSAGES, (index) => sender.send({ to: `away-${index % MAILBOXES}`, payload: payload(index) }));
  const filledMemory = usageOf(hub.process.pid).memory;
  await hub.process.kill();
  const start = performance.now();
  await hub.process.restart();
  const ready = (performance.now() - start) / 1000;

  const reader = await hub.connect("away-0");
  return async () => {
    const readStart = performance.now();
    const { messages } = await reader.receive();
    if (messages.length === 0) throw new Error("the backlog is gone");
    const receive = performance.now() - readStart;
    return { memory: Math.max(filledMemory, usageOf(hub.process.pid).memory), ready, receive };
  };
});

export const backlog: Row = {
  name: "backlog",
  shape: `${MESSAGES} unread messages, spread evenly over ${MAILBOXES} mailboxes; the hub is killed and started again`,
  metrics: {
    memory: { unit: "MB", better: "lower" },
    ready: { unit: "s to be ready", better: "lower" },
    receive: { unit: "ms for a full receive", better: "lower" },
    latency: { unit: "ms", better: "lower" },
  },
  contenders: [backlogged, emptyHub],
  targets: [
    { subject: backlogged.name, metric: "memory", floor: 300, goal: 150 },
    { subject: backlogged.name, metric: "ready", floor: 2, goal: 2 },
    { subject: backlogged.name, metric: "latency", against: [emptyHub.name], floor: 2, goal: 2 },
  ],
};

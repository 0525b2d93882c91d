import type { Row } from "../row.ts";
import { SUBJECT, SYNCING_PEERS, SYSTEMS } from "../systems/index.ts";
import { latency } from "../traffic.ts";

export const ping: Row = {
  name: "ping",
  shape: "one message at a time; the median time from send to receipt",
  metrics: { latency: { unit: "ms", better: "lower" } },
  contenders: SYSTEMS.map(latency),
  targets: [{ subject: SUBJECT, metric: "latency", against: SYNCING_PEERS, floor: 1, goal: 0.5 }],
};

import type { Row } from "../row.ts";
import { PEERS, SUBJECT, SYSTEMS } from "../systems/index.ts";
import { relay } from "../systems/relay.ts";
import { type Shape, throughput } from "../traffic.ts";

export const FAN_OUT: Shape = { senders: 1, inFlight: 128, subscribers: 100 };

export const fanOut: Row = {
  name: "fan-out",
  shape: `one topic with ${FAN_OUT.subscribers} durable subscribers, and ${FAN_OUT.inFlight} sends in flight`,
  metrics: { rate: { unit: "deliveries/s", better: "higher" } },
  contenders: [...SYSTEMS, relay].map((system) => throughput(system, FAN_OUT)),
  targets: [{ subject: SUBJECT, metric: "rate", against: PEERS, floor: 2, goal: 4 }],
};

import type { Row } from "../row.ts";
import { PEERS, SUBJECT, SYSTEMS } from "../systems/index.ts";
import { relay } from "../systems/relay.ts";
import { type Shape, throughput } from "../traffic.ts";

export const CROWD: Shape = { senders: 64, inFlight: 1 };

export const crowd: Row = {
  name: "crowd",
  shape: `${CROWD.senders} connections send to one reader, each waiting for every confirmation`,
  metrics: { rate: { unit: "messages/s", better: "higher" } },
  contenders: [...SYSTEMS, relay].map((system) => throughput(system, CROWD)),
  targets: [{ subject: SUBJECT, metric: "rate", against: PEERS, floor: 1.25, goal: 2 }],
};

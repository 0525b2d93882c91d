import type { Row } from "../row.ts";
import { PEERS, SUBJECT, SYSTEMS } from "../systems/index.ts";
import { relay } from "../systems/relay.ts";
import { type Shape, throughput } from "../traffic.ts";

export const FIREHOSE: Shape = { senders: 8, inFlight: 128 };

export const firehose: Row = {
  name: "firehose",
  shape: `${FIREHOSE.senders} connections send to one reader, with ${FIREHOSE.inFlight} sends in flight on each`,
  metrics: { rate: { unit: "messages/s", better: "higher" } },
  contenders: [...SYSTEMS, relay].map((system) => throughput(system, FIREHOSE)),
  targets: [{ subject: SUBJECT, metric: "rate", against: PEERS, floor: 1, goal: 2 }],
};

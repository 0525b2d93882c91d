import type { Row } from "../row.ts";
import { agentbusRest } from "../systems/agentbus-rest.ts";
import { PEER_SYSTEMS, PEERS } from "../systems/index.ts";
import { restRelay } from "../systems/relay.ts";
import { throughput } from "../traffic.ts";
import { CROWD, crowd } from "./crowd.ts";

export const rest: Row = {
  name: "rest",
  shape: "the crowd over keep-alive HTTP with long polls, against the peers' own protocols",
  metrics: crowd.metrics,
  contenders: [agentbusRest, ...PEER_SYSTEMS, restRelay].map((system) => throughput(system, CROWD)),
  targets: [{ subject: agentbusRest.name, metric: "rate", against: PEERS, floorAgainst: "nats", floor: 1, goal: 1 }],
};

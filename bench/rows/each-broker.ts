import type { BrokerName } from "../../test/brokers/index.ts";
import type { Row } from "../row.ts";
import { agentbusOn } from "../systems/agentbus.ts";
import { PEER_SYSTEMS } from "../systems/index.ts";
import { kafka } from "../systems/kafka.ts";
import { type Shape, throughput } from "../traffic.ts";
import { CROWD, crowd } from "./crowd.ts";
import { FIREHOSE, firehose } from "./firehose.ts";

const PAIRS = [...PEER_SYSTEMS, kafka].map((direct) => ({ direct, hub: agentbusOn(direct.name as BrokerName) }));

function throughEachBroker({ name, metrics }: Row, shape: Shape): Row {
  return {
    name: `brokers-${name}`,
    shape: `the ${name} through a hub on each broker, beside that broker used directly`,
    metrics,
    contenders: PAIRS.flatMap(({ hub, direct }) => [throughput(hub, shape), throughput(direct, shape)]),
    targets: PAIRS.map(({ hub, direct }) => ({
      subject: hub.name,
      metric: "rate",
      against: [direct.name],
      floor: 0.5,
      goal: 1,
    })),
  };
}

export const eachBroker: Row[] = [throughEachBroker(crowd, CROWD), throughEachBroker(firehose, FIREHOSE)];

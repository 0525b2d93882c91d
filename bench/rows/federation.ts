import { addPeer } from "../../test/federation/add-peer.ts";
import { startBenchHub } from "../hub.ts";
import type { Row } from "../row.ts";
import type { System } from "../system.ts";
import { agentbusOn, hubDriver } from "../systems/agentbus.ts";
import { throughput } from "../traffic.ts";
import { FIREHOSE, firehose } from "./firehose.ts";

const oneHub = agentbusOn();

/** The senders are at one hub and the reader at another. */
const linkedHubs: System = {
  name: "agentbus-linked",
  needs: [],
  async start() {
    const [near, far] = await Promise.all([startBenchHub(), startBenchHub()]);
    const [farId] = await Promise.all([addPeer(near.owner, far.process.url), addPeer(far.owner, near.process.url)]);
    const reading = hubDriver(far);
    return {
      ...reading,
      async openSender(route, name) {
        const client = await near.connect(name);
        const to = `${route.name}@${farId}`;
        return { send: (payload) => client.send({ to, payload, scope: "commons" }) };
      },
      stop: () => near.stop().then(reading.stop),
    };
  },
};

export const federation: Row = {
  name: "federation",
  shape: "the firehose, with its reader at a linked hub",
  metrics: firehose.metrics,
  contenders: [linkedHubs, oneHub].map((system) => throughput(system, FIREHOSE)),
  targets: [{ subject: linkedHubs.name, metric: "rate", against: [oneHub.name], floor: 0.3, goal: 0.5 }],
};

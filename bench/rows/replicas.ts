import { type AgentBus, connect } from "@agentbus/client";
import { VERSION } from "@agentbus/protocol";
import { BROKER_NAMES, type BrokerName, startBroker, startRedis } from "../../test/brokers/index.ts";
import { type ProcessSite, startProcessSite } from "../../test/replicas/process-site.ts";
import type { HubProcess } from "../../test/support/hub-process.ts";
import type { BenchHub } from "../hub.ts";
import type { Contender, Figures, Row } from "../row.ts";
import type { System } from "../system.ts";
import { agentbusOn, hubDriver } from "../systems/agentbus.ts";
import { latency, throughput } from "../traffic.ts";
import { CROWD, crowd } from "./crowd.ts";
import { FIREHOSE } from "./firehose.ts";
import { ping } from "./ping.ts";

const [HOLDER, FOLLOWER] = ["at-holder", "at-follower"];
const MAILBOXES = 100;

/** Two replicas, and clients that connect to the one that `entry` picks. */
async function startBenchSite(backend: BrokerName, entry: number): Promise<BenchHub & { site: ProcessSite }> {
  const [broker, redis] = await Promise.all([
    startBroker(backend, { benchmark: true }),
    startRedis({ benchmark: true }),
  ]);
  const site = await startProcessSite(broker, redis, { count: 2, nodeArgs: process.env.BENCH_HUB_FLAGS?.split(" ") });
  const replica = site.replicas[entry] as HubProcess;
  const owner = await connect({ url: replica.url, token: site.ownerToken });
  const clients = [owner];
  const token = async (name: string): Promise<string> => (await owner.call("create_token", { name })).token;
  return {
    site,
    process: replica,
    version: `AgentBus ${VERSION} on ${backend}, with its state in Redis`,
    owner,
    token,
    async connect(name) {
      clients.push(await connect({ url: replica.url, token: await token(name) }));
      return clients.at(-1) as AgentBus;
    },
    async stop() {
      await Promise.all(clients.map((client) => client.close()));
      await site.stop("SIGTERM");
      await Promise.all([broker.stop(), redis.stop()]);
    },
  };
}

/** The log is on NATS, the lightest broker, so that the replicas' own cost shows. */
const SYSTEMS: System[] = [
  agentbusOn("nats"),
  ...[HOLDER, FOLLOWER].map(
    (name, entry): System => ({
      name,
      needs: ["nats", "redis", "nginx"],
      start: async () => hubDriver(await startBenchSite("nats", entry)),
    }),
  ),
];

function forwarded(
  name: string,
  { metrics }: Row,
  contender: (system: System) => Contender,
  floor: number,
  goal: number,
): Row {
  return {
    name: `replicas-${name}`,
    shape: `the ${name} at a follower, beside the same at the holder and at a lone hub with its state in SQLite`,
    metrics,
    contenders: SYSTEMS.map(contender),
    targets: [{ subject: FOLLOWER, metric: Object.keys(metrics)[0] as string, against: [HOLDER], floor, goal }],
  };
}

const SIGNALS = { killed: "SIGKILL", paused: "SIGSTOP", stopped: "SIGTERM" } as const;

/** The time from a signal to the holder until the other replica has taken over and confirmed a send. */
async function timeFailover(site: ProcessSite, signal: NodeJS.Signals): Promise<number> {
  const [holder] = site.holders() as [HubProcess];
  const heir = site.replicas.find((replica) => replica !== holder) as HubProcess;
  const bus = await connect({ url: heir.url, token: site.ownerToken });
  const start = performance.now();
  process.kill(holder.pid, signal);
  for (let served = false; !served; ) {
    const tookOver = site.holders().includes(heir);
    await bus.send({ to: "bob", payload: 1 });
    served = tookOver;
  }
  const time = performance.now() - start;
  await Promise.all([bus.close(), holder.restart()]);
  return time;
}

function failover(backend: BrokerName): Contender {
  return {
    name: `replicas-on-${backend}`,
    needs: [backend, "redis", "nginx"],
    async prepare() {
      const { site, owner, version, stop } = await startBenchSite(backend, 0);
      for (let n = 0; n < MAILBOXES; n++) await owner.send({ to: `agent-${n}`, payload: n });
      return {
        version,
        async run() {
          const figures: Figures = {};
          for (const [metric, signal] of Object.entries(SIGNALS)) figures[metric] = await timeFailover(site, signal);
          return figures;
        },
        stop,
      };
    },
  };
}

const failovers = BROKER_NAMES.map(failover);

export const replicas: Row[] = [
  forwarded("ping", ping, latency, 2, 1.5),
  forwarded("crowd", crowd, (system) => throughput(system, CROWD), 0.5, 1),
  forwarded("firehose", crowd, (system) => throughput(system, FIREHOSE), 0.5, 1),
  {
    name: "failover",
    shape: `from the end of a holder of ${MAILBOXES} mailboxes to a send confirmed by the next, with the default lease`,
    metrics: Object.fromEntries(
      Object.keys(SIGNALS).map((metric) => [metric, { unit: `ms ${metric}`, better: "lower" }]),
    ),
    contenders: failovers,
    targets: failovers.flatMap(({ name: subject }) => [
      { subject, metric: "killed", floor: 10_000, goal: 6000 },
      { subject, metric: "paused", floor: 10_000, goal: 6000 },
      { subject, metric: "stopped", floor: 2000, goal: 500 },
    ]),
  },
];

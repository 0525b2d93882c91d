// Measures the figures that `agentbus plan` is fitted to: `npx tsx bench/capacity.ts [BACKEND...]`.
import { execFileSync } from "node:child_process";
import { statSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { flood, openTraffic, type Shape } from "@agentbus/client/load";
import { KIB } from "@agentbus/protocol";
import { FIGURES } from "../packages/cli/src/capacity/figures.ts";
import { FITTED_AT, type Measured } from "../packages/cli/src/capacity/model.ts";
import type { BrokerName } from "../test/brokers/index.ts";
import { usedBy } from "../test/support/folder-size.ts";
import { startBenchHub } from "./hub.ts";
import { repeat } from "./loaded-hub.ts";
import { median } from "./median.ts";
import { usageOf } from "./process-usage.ts";
import { CROWD } from "./rows/crowd.ts";
import { FAN_OUT } from "./rows/fan-out.ts";
import { FIREHOSE } from "./rows/firehose.ts";
import { hubDriver } from "./systems/agentbus.ts";

const FILE = fileURLToPath(new URL("../packages/cli/src/capacity/figures.ts", import.meta.url));
const SECONDS = Number(process.env.BENCH_SECONDS ?? 2);
const IDLE_AGENTS = 2000;

async function measure(backend: string): Promise<Measured> {
  const hub = await startBenchHub(backend === "embedded" ? undefined : (backend as BrokerName));
  const driver = hubDriver(hub);
  const memory = (): number => usageOf(hub.process.pid).memory * 1e6;
  const databaseSize = (): number => statSync(join(hub.process.home, "hub.db")).size;
  const logSize = (): number => usedBy(join(hub.process.home, "log"));
  async function rate(name: string, shape: Shape, payloadBytes = KIB): Promise<number> {
    const traffic = await openTraffic(driver, shape, payloadBytes, { prefix: `${name}-` });
    const runs: number[] = [];
    while (runs.length < 4) runs.push(await flood(traffic, { seconds: SECONDS }));
    return Math.round(median(runs.slice(1)) / (shape.subscribers ?? 1));
  }
  try {
    const baseBytes = Math.round(memory());
    await repeat(IDLE_AGENTS, async (index) => void (await hub.connect(`idle-${index}`)).messages().next());
    const agentBytes = Math.round((memory() - baseBytes) / IDLE_AGENTS);
    const empty = { database: databaseSize(), log: logSize() };
    const pipelined = await rate("pipelined", FIREHOSE);
    const { accepted } = (await hub.owner.call("stats", {})).counters;
    return {
      machine: `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, shared with the load`,
      date: new Date().toISOString().slice(0, 10),
      pipelined,
      databaseBytes: Math.round((databaseSize() - empty.database) / accepted),
      logBytes: Math.round((logSize() - empty.log) / accepted),
      crowd: await rate("crowd", CROWD),
      single: await rate("single", { senders: 1, inFlight: 1 }),
      fanOut: await rate("fan-out", { ...FAN_OUT, subscribers: FITTED_AT.recipients }),
      large: await rate("large", { senders: 8, inFlight: 8 }, FITTED_AT.payloadBytes),
      baseBytes,
      agentBytes,
    };
  } finally {
    await driver.stop();
  }
}

const named = process.argv.slice(2);
const figures = { ...FIGURES };
for (const backend of named.length > 0 ? named : ["embedded", "rabbitmq", "kafka", "nats", "redis"]) {
  figures[backend] = await measure(backend);
  writeFileSync(
    FILE,
    `// Written by \`npx tsx bench/capacity.ts [BACKEND...]\`. The hub runs as shipped, in its own process, on one machine with
// the load and any broker. Each rate is the median of three runs after a warm-up, and counts a message once it is
// confirmed, received and acknowledged. Memory is resident size before and after ${IDLE_AGENTS} agents connect and wait.
import type { Measured } from "./model.ts";

export const FIGURES: Record<string, Measured> = ${JSON.stringify(figures, null, 2)};
`,
  );
  execFileSync("npx", ["biome", "format", "--write", FILE]);
}

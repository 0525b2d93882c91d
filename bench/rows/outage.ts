import { setTimeout as sleep } from "node:timers/promises";
import type { AgentBus } from "@agentbus/client";
import { payloadMaker } from "@agentbus/client/load";
import { addPeer } from "../../test/federation/add-peer.ts";
import { type BenchHub, startBenchHub } from "../hub.ts";
import { repeat } from "../loaded-hub.ts";
import { median } from "../median.ts";
import { usageOf } from "../process-usage.ts";
import type { Contender, Figures, Row } from "../row.ts";

const MESSAGES = 100_000;
const PINGS = 200;

type Ping = () => Promise<number>;

/** Times one message from `sender` until the reader at `hub` has it. */
async function pinger(sender: AgentBus, hub: BenchHub, to: string): Promise<Ping> {
  const reader = await hub.connect("pong");
  let since = "";
  return async () => {
    const start = performance.now();
    const [batch] = await Promise.all([
      reader.receive({ since, wait_ms: 30_000 }),
      sender.send({ to, payload: "ping", scope: "commons" }),
    ]);
    if (batch.messages.length !== 1) throw new Error(`the ping to ${to} did not arrive`);
    since = batch.cursor;
    return performance.now() - start;
  };
}

/** The median time of each kind of ping, over `PINGS` rounds or for as long as `goesOn`. */
async function timePings(
  pings: Record<string, Ping>,
  goesOn = (round: number): boolean => round < PINGS,
): Promise<Figures> {
  const times = Object.entries(pings).map(([name, ping]) => ({ name, ping, all: [] as number[] }));
  for (let round = 0; goesOn(round); round++) for (const { ping, all } of times) all.push(await ping());
  return Object.fromEntries(times.map(({ name, all }) => [name, median(all)]));
}

const linkedHubs: Contender = {
  name: "agentbus-outage",
  needs: [],
  async prepare({ payloadBytes }) {
    const hubs = await Promise.all([startBenchHub(), startBenchHub(), startBenchHub()]);
    const [near, away, other] = hubs;
    const awayId = await addPeer(near.owner, away.process.url);
    const otherId = await addPeer(near.owner, other.process.url, { export: [] });
    for (const { owner } of [away, other]) await addPeer(owner, near.process.url);
    const [sender, payload] = [await near.connect("sender"), payloadMaker(payloadBytes)];
    const pings = { local: await pinger(sender, near, "pong"), link: await pinger(sender, other, `pong@${otherId}`) };
    const fill = (count: number): Promise<void> =>
      repeat(count, (index) => sender.send({ topic: "news", payload: payload(index), scope: "commons" }));
    const backlog = async (): Promise<number | undefined> =>
      (await near.owner.call("list_hubs", {})).hubs.find(({ id }) => id === awayId)?.backlog;

    async function run(): Promise<Figures> {
      const before = await timePings(pings);
      await away.process.kill();
      await fill(MESSAGES / 5);
      const memory_early = usageOf(near.process.pid).memory;
      await fill((MESSAGES * 4) / 5);
      if ((await backlog()) !== MESSAGES) throw new Error("the outbox does not hold the backlog");
      const down = await timePings(pings);

      await away.process.restart();
      const start = performance.now();
      let [memory, isBehind] = [0, true];
      const pinging = timePings(pings, () => isBehind);
      for (; isBehind; await sleep(50)) {
        memory = Math.max(memory, usageOf(near.process.pid).memory);
        isBehind = (await backlog()) !== 0;
      }
      const rate = (MESSAGES * 1000) / (performance.now() - start);
      if ((await near.owner.call("stats", {})).dead_letters > 0) throw new Error("the peer refused some messages");
      const phases = Object.entries({ before, down, catching_up: await pinging });
      const latencies = phases.flatMap(([phase, times]) =>
        Object.entries(times).map(([name, ms]) => [`${name}_${phase}`, ms]),
      );
      return { rate, memory, memory_early, ...Object.fromEntries(latencies) };
    }
    return { version: near.version, run, stop: async () => void (await Promise.all(hubs.map((hub) => hub.stop()))) };
  },
};

const lower = (unit: string): Row["metrics"][string] => ({ unit, better: "lower" });

export const outage: Row = {
  name: "outage",
  shape: `a peer is down for ${MESSAGES} messages and catches up, while pings go on locally and over another link`,
  metrics: {
    rate: { unit: "messages/s catching up", better: "higher" },
    memory: lower("MB at the sender, at most"),
    memory_early: lower("MB with a fifth of the backlog"),
    local_before: lower("ms locally, before"),
    local_down: lower("ms locally, with the peer down"),
    local_catching_up: lower("ms locally, while it catches up"),
    link_before: lower("ms over the other link, before"),
    link_down: lower("ms over the other link, with the peer down"),
    link_catching_up: lower("ms over the other link, while it catches up"),
  },
  contenders: [linkedHubs],
  targets: [{ subject: linkedHubs.name, metric: "memory", floor: 300, goal: 150 }],
};

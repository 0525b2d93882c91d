import { createClient } from "@agentbus/client";
import { onTestFinished } from "vitest";
import { startTaskLoad } from "../../replicas/task-load.ts";
import { type Random, SEED, seeded, startLoad } from "../index.ts";
import type { Fault } from "./faults.ts";
import type { Target } from "./targets.ts";

export interface Plan {
  faults: number;
  /** No new fault begins after this time, as `performance.now()` gives it. */
  until?: number;
  seed?: number;
  /** Told the totals so far, each time that a round has passed its check. */
  onRound?(totals: { faults: number; accepted: number }): void;
}

/** Keeps each mailbox's backlog below its limit, and the history small. */
const FAULTS_PER_ROUND = 10;
const RECOVERY_MS = 60_000;

function draw(faults: Fault[], random: Random) {
  let point = (random(1e6) / 1e6) * faults.reduce((sum, { weight }) => sum + weight, 0);
  for (const fault of faults) {
    point -= fault.weight;
    if (point < 0) return fault;
  }
  throw new Error("there is no fault to draw");
}

async function inTime(step: Promise<unknown>, story: string[]) {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`no recovery after: ${story.slice(-5).join("; ")}`)), RECOVERY_MS);
  });
  await Promise.race([step, late]).finally(() => clearTimeout(timer));
}

/** Injects faults into mail and tasks, one after another, and checks every message and task after each round. */
export async function runRounds(target: Target, { faults, until = Infinity, seed = SEED, onRound }: Plan) {
  const random = seeded("faults", seed);
  const story: string[] = [];
  const totals = { accepted: 0, received: 0, copies: 0, doubts: 0 };
  const hasMore = () => story.length < faults && performance.now() < until;
  const agent = (name: string) => {
    const bus = createClient({ ...target.taskDoor, agent: name, retryMs: 2 * RECOVERY_MS, env: {} });
    onTestFinished(() => bus.close());
    return bus;
  };
  const [dispatcher, workers] = [agent("dispatcher"), [agent("worker-0"), agent("worker-1")]];

  while (hasMore()) {
    const load = await startLoad({ ...target.load, seed: seed + story.length, drainMs: RECOVERY_MS });
    const tasks = await startTaskLoad(dispatcher, workers);
    const goesOn = () => inTime(load.more("accepted", (target.load.burst ?? 8) * (4 + random(12))), story);
    await goesOn();
    do {
      const fault = draw(target.faults, random);
      story.push(fault.name);
      await inTime(fault.inject(20 + random(130)), story);
      await goesOn();
    } while (hasMore() && story.length % FAULTS_PER_ROUND !== 0);
    const [report] = await Promise.all([load.verify(), tasks.verify()]).catch((cause) => {
      throw new Error(`a promise was broken after: ${story.slice(-FAULTS_PER_ROUND).join("; ")}`, { cause });
    });
    for (const key of ["accepted", "received", "copies", "doubts"] as const) totals[key] += report[key];
    onRound?.({ faults: story.length, ...totals });
  }
  const kinds: Record<string, number> = {};
  for (const name of story.toSorted()) kinds[name] = (kinds[name] ?? 0) + 1;
  return { seed, faults: story.length, ...totals, kinds };
}

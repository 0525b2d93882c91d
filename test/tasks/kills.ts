import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient, type Task } from "@agentbus/client";
import fc from "fast-check";
import { expect, onTestFinished } from "vitest";
import { range } from "../behaviour/steps.ts";
import { cleanEnvironment, HubProcess } from "../support/hub-process.ts";
import { tempFolder } from "../support/temp-folder.ts";

/** Returns which claim did the work, and fails one first attempt in fifty. It ends when its parent does. */
const WORKER = `
  const { createClient } = await import(${JSON.stringify(new URL("../../entry/sdk.js", import.meta.url).href)});
  process.stdin.on("end", () => process.exit()).resume();
  await createClient().work(async ({ context, attempt, worker }) => {
    await new Promise((resolve) => setTimeout(resolve, context % 20));
    if (attempt === 1 && context % 50 === 0) throw new Error("flaky");
    return { context, attempt, worker };
  }, { concurrency: 4, leaseMs: 1500 });`;

interface Run {
  tasks: number;
  kills: number;
  seed: number;
  env?: Record<string, string>;
}

/** Kills workers and the hub while tasks run, then checks that each ended once and that its dispatcher heard. */
export async function everyTaskEndsOnce({ tasks, kills, seed, env }: Run) {
  const hub = await HubProcess.start({ home: tempFolder(), env });
  const owner = createClient({ url: hub.url, token: hub.ownerToken, retryMs: 120_000, env: {} });
  let started = 0;
  const startWorker = () => {
    const settings = { AGENT_BUS_URL: hub.url, AGENT_BUS_TOKEN: hub.ownerToken, AGENT_BUS_AGENT: `w${started++}` };
    return spawn(process.execPath, ["--input-type=module", "-e", WORKER], {
      env: cleanEnvironment(settings),
      stdio: ["pipe", "inherit", "inherit"],
    });
  };
  const workers = range(3).map(startWorker);
  onTestFinished(async () => {
    for (const worker of workers) worker.kill("SIGKILL");
    await owner.close();
    await hub.kill();
  });

  const ids: string[] = [];
  const heard = new Map<string, Map<string, Task>>();
  const planners = ["p0", "p1"].map((name) => owner.as(name));
  const stop = new AbortController();
  const reading = planners.map(async (planner) => {
    for await (const { msg_group, payload } of planner.messages({ signal: stop.signal })) {
      const { task } = payload as { task: Task };
      expect(task.dispatcher).toBe(planner.agent);
      heard.set(task.task_id, (heard.get(task.task_id) ?? new Map()).set(msg_group, task));
    }
  });
  const until = async (isSo: () => boolean) => {
    while (!isSo()) await Promise.race([sleep(2), ...reading]);
  };
  let next = 0;
  const dispatching = range(8).map(async (lane) => {
    for (let context = next++; context < tasks; context = next++) {
      // Dispatches stay only a little ahead of the workers, so that kills meet them too.
      await until(() => context - heard.size < 60);
      const planner = planners[lane % 2] as typeof owner;
      ids[context] = (await planner.dispatch({ objective: "work", context, max_attempts: 100 })).task.task_id;
    }
  });
  const moments = fc.sample(fc.noBias(fc.integer({ min: 1, max: Math.floor(tasks * 0.9) })), { seed, numRuns: kills });
  for (const [index, moment] of moments.sort((a, b) => a - b).entries()) {
    await until(() => heard.size >= moment);
    if (index % 2 === 1) await hub.restart();
    else workers.splice(moment % workers.length, 1, startWorker())[0]?.kill("SIGKILL");
  }
  await Promise.all(dispatching);
  await until(() => heard.size >= tasks);

  const stored: Task[] = [];
  for (let page = await owner.call("list_tasks", { limit: 500 }); ; ) {
    stored.push(...page.tasks);
    if (!page.next) break;
    page = await owner.call("list_tasks", { limit: 500, after: page.next });
  }
  stop.abort();
  await Promise.all(reading);
  expect(stored.map(({ task_id }) => task_id).sort()).toEqual(ids.toSorted());
  for (const task of stored) {
    const { context, attempt, worker, attempts = [] } = task;
    expect(task.result?.output).toEqual({ context, attempt, worker });
    expect(attempts.filter(({ outcome }) => outcome === "done")).toHaveLength(1);
    expect([...(heard.get(task.task_id)?.values() ?? [])]).toEqual([task]);
  }
  return stored;
}

import { setTimeout as sleep } from "node:timers/promises";
import type { AgentBus } from "@agentbus/client";
import { expect } from "vitest";
import { eventually } from "../behaviour/steps.ts";

/**
 * One dispatcher, and a worker on each client. No claim runs out while this lasts, and the SDK retries a claim under one
 * key, so a task that is handed out twice has had two holders. One task is held from start to end.
 */
export async function startTaskLoad(dispatcher: AgentBus, workers: AgentBus[]) {
  const dispatched: string[] = [];
  const holders = new Map<string, string[]>();
  let phase: "running" | "draining" | "over" = "running";
  const dispatch = async () => dispatched.push((await dispatcher.call("dispatch", { objective: "work" })).task.task_id);

  async function claim(worker: AgentBus) {
    const { task, lease } = await worker.call("claim", { wait_ms: 200 });
    if (!task || lease === undefined) return undefined;
    holders.set(task.task_id, [...(holders.get(task.task_id) ?? []), worker.agent as string]);
    return () => worker.call("complete", { task_id: task.task_id, lease, output: worker.agent });
  }

  await dispatch();
  const completeHeld = await claim(dispatcher);
  const dispatching = (async () => {
    for (; phase === "running"; await sleep(50)) await dispatch();
  })();
  const working = Promise.all(
    workers.map(async (worker) => {
      while (phase !== "over") await (await claim(worker))?.();
    }),
  );
  // `verify` reports these.
  for (const loop of [dispatching, working]) loop.catch(() => {});

  return {
    async verify() {
      phase = "draining";
      await dispatching;
      await Promise.race([
        working,
        eventually(() => expect([...holders.keys()].sort()).toEqual(dispatched.toSorted())),
      ]);
      phase = "over";
      await Promise.all([working, completeHeld?.()]);
      expect([...holders].filter(([, names]) => names.length > 1)).toEqual([]);
      const tasks = await Promise.all(dispatched.map((task_id) => dispatcher.call("get_task", { task_id })));
      expect(tasks.map(({ task }) => [task.state, task.attempt, task.result?.output])).toEqual(
        dispatched.map((id) => ["done", 1, holders.get(id)?.[0]]),
      );
    },
  };
}

import type { AgentBus, Input, Task } from "@agentbus/client";
import { drain } from "./steps.ts";

export const dispatch = async (bus: AgentBus, objective: string, more: Partial<Input<"dispatch">> = {}) =>
  (await bus.dispatch({ objective, ...more })).task;

/** Claims a task that must be there. `held` is what the calls on it take. */
export async function claim(bus: AgentBus, input: Input<"claim"> = {}) {
  const { task, lease } = await bus.call("claim", input);
  if (!task || !lease) throw new Error("there was no task to claim");
  return { task, held: { task_id: task.task_id, lease } };
}

export const nothingToClaim = async (bus: AgentBus, input: Input<"claim"> = {}) =>
  (await bus.call("claim", input)).task === null;

export const current = async (bus: AgentBus, { task_id }: Pick<Task, "task_id">) =>
  (await bus.call("get_task", { task_id })).task;

/** Reads all mail, and gives the tasks in it. */
export const told = async (bus: AgentBus) => (await drain(bus)).map((payload) => (payload as { task: Task }).task);

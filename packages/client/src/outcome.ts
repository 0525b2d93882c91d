import { hasEnded, LONG_POLL_MS, type Task } from "@agentbus/protocol";
import type { AgentBus } from "./agent-bus.ts";

/** The task once it is done, failed or cancelled. */
export async function outcome(bus: AgentBus, task_id: string, signal: AbortSignal | undefined): Promise<Task> {
  for (;;) {
    const input = { task_id, wait_ms: LONG_POLL_MS };
    const { task } = await bus.call("get_task", input, { signal, retryMs: Number.POSITIVE_INFINITY });
    if (hasEnded(task.state)) return task;
    signal?.throwIfAborted();
  }
}

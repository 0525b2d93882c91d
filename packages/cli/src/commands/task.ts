import type { AgentBus } from "@agentbus/client";
import { BusError, type Input, isTimeOrderedId, quote, type Task, type TaskState } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { wholeNumber } from "../frame/flags.ts";
import { group, type Run } from "../frame/group.ts";
import { note, show } from "../frame/output.ts";
import { gathered } from "../frame/pages.ts";
import { clipped, details } from "../frame/table.ts";
import { outputText, taskLine, taskTable, taskTree } from "../frame/tasks.ts";

const MOST_IN_TREE = 5000;

async function listed(
  bus: AgentBus,
  filters: Input<"list_tasks">,
  limit: number,
): Promise<{ tasks: Task[]; next?: string }> {
  const { items, next } = await gathered(async (position) => {
    const page = await bus.call("list_tasks", { ...filters, ...position });
    return { items: page.tasks, next: page.next };
  }, limit);
  return { tasks: items, next };
}

const list = command({
  flags: {
    state: { value: "STATE", help: "held, pending, processing, done, failed or cancelled" },
    ticket: { value: "ID", help: "Only this ticket's" },
    trace: { value: "ID", help: "Only this trace's" },
    topic: { value: "PATTERN", help: "Only those whose topic fits" },
    limit: { value: "N", type: wholeNumber, help: "At most this many (default: 50)" },
    ...CALL_FLAGS,
  },
  examples: ["agentbus task list --state held", "agentbus task list --topic 'swarm.dev.>' --json"],
  async run(flags) {
    const { ticket: ticket_id, trace: trace_id, topic, limit = 50 } = flags;
    const state = flags.state as TaskState | undefined;
    const reply = await listed(clientFor(flags), { state, ticket_id, trace_id, topic }, limit);
    await show(flags, reply, () => taskTable(reply.tasks, "No tasks."));
    if (reply.next && !flags.json) note("There may be older ones: raise --limit.");
  },
});

function described(task: Task): string {
  const { approval, result } = task;
  const attempts = (task.attempts ?? []).map(({ worker, started, ended, outcome, error }, index) => [
    `Claim ${index + 1}`,
    `${worker}, ${started} to ${ended}: ${outcome}${error ? ` (${error})` : ""}`,
  ]);
  return details({
    Task: task.task_id,
    State: task.state + (task.overdue ? " (overdue)" : ""),
    Topic: task.topic,
    Hub: task.hub,
    Priority: task.priority,
    Dispatcher: task.dispatcher,
    Ticket: task.ticket_id,
    Trace: task.trace_id,
    Objective: clipped(task.instruction, 2000),
    Approval: approval && `${approval.decision} by ${approval.by} at ${approval.time}`,
    ...Object.fromEntries(attempts),
    Note: task.note,
    Error: task.error,
    Output: result && clipped(outputText(task) ?? "", 2000),
  });
}

async function taskNamed(bus: AgentBus, task_id: string): Promise<Task | undefined> {
  try {
    return isTimeOrderedId(task_id) ? (await bus.call("get_task", { task_id })).task : undefined;
  } catch (error) {
    if (error instanceof BusError && error.code === "not_found") return undefined;
    throw error;
  }
}

const showTicket = command({
  args: ["TASK_OR_TICKET"],
  about: "Draws the whole ticket as a tree. Given a task's id, it describes that task too.",
  flags: CALL_FLAGS,
  examples: ["agentbus task show release-4"],
  async run(flags, [id = ""]) {
    const bus = clientFor(flags);
    const task = await taskNamed(bus, id);
    const { tasks, next } = await listed(bus, { ticket_id: task?.ticket_id ?? id }, MOST_IN_TREE);
    if (tasks.length === 0) {
      throw new CommandError(`there is no task or ticket ${quote(id)}: see agentbus task list`, "notFound");
    }
    await show(flags, { task, tasks, next }, () => (task ? `${described(task)}\n\n` : "") + taskTree(tasks));
    if (next && !flags.json) note(`Only the newest ${MOST_IN_TREE} tasks of the ticket are drawn.`);
  },
});

function changing(action: "cancel_task" | "retry_task", example: string): Run {
  return command({
    args: ["TASK"],
    flags: CALL_FLAGS,
    examples: [example],
    async run(flags, [task_id = ""]) {
      const reply = await clientFor(flags).call(action, { task_id });
      await show(flags, reply, () => taskLine(reply.task));
    },
  });
}

export const run = group(
  {
    list: ["List tasks, newest first", () => ({ run: list })],
    show: ["Draw a ticket as a tree, with times and outcomes", () => ({ run: showTicket })],
    cancel: [
      "Cancel a task, and stop its worker",
      () => ({ run: changing("cancel_task", "agentbus task cancel $TASK") }),
    ],
    retry: [
      "Run a failed or cancelled task again",
      () => ({ run: changing("retry_task", "agentbus task retry $TASK") }),
    ],
  },
  ["agentbus task list --state failed", "agentbus task show release-4"],
);

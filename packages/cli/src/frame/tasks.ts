import { RawJson, type Task } from "@agentbus/protocol";
import { jsonLine, safeText } from "./output.ts";
import { ago, aligned, clipped, span, table } from "./table.ts";

/** A task's output as text: a string as it is, anything else as JSON. */
export function outputText({ result }: Task): string | undefined {
  const output = result?.output;
  if (!(output instanceof RawJson)) return undefined;
  return output.text.startsWith('"') ? JSON.parse(output.text) : jsonLine(output);
}

export function taskLine({ task_id, state }: Task): string {
  return `${task_id} is ${state}`;
}

export function taskTable(tasks: readonly Task[], whenEmpty: string): string {
  const columns = {
    ID: (task: Task) => task.task_id,
    STATE: (task: Task) => task.state,
    PRIORITY: (task: Task) => task.priority,
    TOPIC: (task: Task) => task.topic,
    DISPATCHER: (task: Task) => task.dispatcher,
    WORKER: (task: Task) => task.worker,
    CREATED: (task: Task) => ago(task.created),
    OBJECTIVE: (task: Task) => clipped(task.instruction, 50),
  };
  return table(tasks, columns, whenEmpty);
}

function elapsed({ state, created, updated }: Task): string {
  const isOpen = state === "held" || state === "pending" || state === "processing";
  return span((isOpen ? Date.now() : Date.parse(updated)) - Date.parse(created));
}

/** Each task under its parent, oldest first. One whose parent is not among them is a root. */
export function taskTree(tasks: readonly Task[]): string {
  const children = new Map<string | undefined, Task[]>(tasks.map(({ task_id }) => [task_id, []]));
  children.set(undefined, []);
  for (const task of tasks.toSorted((left, right) => (left.task_id < right.task_id ? -1 : 1))) {
    (children.get(task.parent) ?? children.get(undefined))?.push(task);
  }
  const rows = [["TASK", "STATE", "CREATED", "TOOK", "ATTEMPTS", "WORKER", "OBJECTIVE", "OUTCOME"]];
  const waiting = (children.get(undefined) ?? []).map((task) => ({ task, branch: "", indent: "" })).reverse();
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const { task, branch, indent } = next;
    const { task_id, state, attempt, worker = "", instruction } = task;
    const outcome = clipped(outputText(task) ?? task.note ?? task.error ?? "", 50);
    rows.push([
      branch + task_id,
      state,
      ago(task.created),
      elapsed(task),
      `${attempt}`,
      worker,
      clipped(instruction, 40),
      outcome,
    ]);
    for (const [index, child] of (children.get(task_id) ?? []).toReversed().entries()) {
      const [fork, below] = index === 0 ? ["└─ ", "   "] : ["├─ ", "│  "];
      waiting.push({ task: child, branch: indent + fork, indent: indent + below });
    }
  }
  return aligned(rows);
}

/** Keeps the lines of a text for a terminal, and makes each of them safe. A pipe gets the text as it is. */
export function forOutput(text: string): string {
  return process.stdout.isTTY ? text.split(/\r?\n/).map(safeText).join("\n") : text;
}

import {
  type Task as A2aTask,
  type Artifact,
  type Message,
  type Part,
  Role,
  TaskState,
  type TaskStatus,
} from "@a2a-js/sdk";
import { TASK_STATES, type Task } from "@agentbus/protocol";
import { stringIn } from "../json.ts";

const STATES: Record<Task["state"], TaskState> = {
  held: TaskState.TASK_STATE_SUBMITTED,
  pending: TaskState.TASK_STATE_SUBMITTED,
  processing: TaskState.TASK_STATE_WORKING,
  done: TaskState.TASK_STATE_COMPLETED,
  failed: TaskState.TASK_STATE_FAILED,
  cancelled: TaskState.TASK_STATE_CANCELED,
};

export function stateOf({ state, approval }: Task): TaskState {
  return state === "cancelled" && approval?.decision === "denied" ? TaskState.TASK_STATE_REJECTED : STATES[state];
}

/** The hub's state that holds all tasks in this A2A state, if one does. */
export function busStateOf(state: TaskState): Task["state"] | undefined {
  if (state === TaskState.TASK_STATE_REJECTED) return "cancelled";
  const fitting = TASK_STATES.filter((name) => STATES[name] === state);
  return fitting.length === 1 ? fitting[0] : undefined;
}

function textPart(value: string): Part {
  return { content: { $case: "text", value }, mediaType: "text/plain", filename: "", metadata: undefined };
}

function dataPart(value: unknown): Part {
  return { content: { $case: "data", value }, mediaType: "application/json", filename: "", metadata: undefined };
}

function messageOf({ task_id, ticket_id }: Task, role: Role, name: string, parts: Part[]): Message {
  const ids = { messageId: `${task_id}-${name}`, taskId: task_id, contextId: ticket_id };
  return { ...ids, role, parts, metadata: undefined, extensions: [], referenceTaskIds: [] };
}

function remarkOn({ state, note, error }: Task): string | undefined {
  if (state === "held") return "Waiting for an operator's approval.";
  if (state === "pending") return error && `To be tried again after: ${error}`;
  return state === "processing" ? note : error;
}

export function statusOf(task: Task): TaskStatus {
  const remark = remarkOn(task);
  const name = `${task.state}-${task.lease_expires ?? task.updated}`;
  const message = remark ? messageOf(task, Role.ROLE_AGENT, name, [textPart(remark)]) : undefined;
  return { state: stateOf(task), message, timestamp: task.updated };
}

export function artifactsOf({ result }: Task): Artifact[] {
  if (!result) return [];
  const { output, logs, metrics } = result;
  const text = stringIn(output);
  const parts = [text === undefined ? dataPart(output) : textPart(text)];
  const metadata = logs === undefined && metrics === undefined ? undefined : { logs, metrics };
  return [{ artifactId: "output", name: "output", description: "", parts, metadata, extensions: [] }];
}

/** A task, read with raw payloads, as A2A shows it. */
export function viewOf(task: Task, historyLength: number | undefined): A2aTask {
  const { task_id, ticket_id, trace_id, topic, priority, attempt, worker, instruction, context } = task;
  const asked = [textPart(instruction), ...(context === undefined ? [] : [dataPart(context)])];
  return {
    id: task_id,
    contextId: ticket_id,
    status: statusOf(task),
    artifacts: artifactsOf(task),
    history: historyLength === 0 ? [] : [messageOf(task, Role.ROLE_USER, "request", asked)],
    metadata: { topic, priority, trace_id, attempt, worker },
  };
}

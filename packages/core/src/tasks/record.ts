import {
  formatTime,
  PRIORITIES,
  type Priority,
  RawJson,
  type Scope,
  type Task,
  type TaskState,
  timeOfId,
} from "@agentbus/protocol";
import type { Lease } from "../leases.ts";

export type Attempt = NonNullable<Task["attempts"]>[number];

/** A worker's hold on a task. */
export interface Claim {
  readonly lease: Readonly<Lease>;
  readonly pattern: string;
  readonly started: number;
  readonly idempotencyKey?: string;
  /** Its worker has been told to make way. */
  readonly preempted?: true;
}

/** A claim that is over, with what it takes to answer its worker's repeated call as before. */
export interface PastClaim {
  readonly shown: Attempt;
  readonly token: string;
  readonly left: Pick<TaskRecord, "state" | "attempt" | "updated" | "retryAt">;
}

/** One run of a task at the hub that dispatched it. */
export interface Origin {
  readonly hub: string;
  readonly id: string;
  readonly run: number;
}

/** A task without its content, which stays on disk. A change makes a new record. */
export interface TaskRecord {
  readonly id: string;
  readonly tenant: string;
  readonly topic: string;
  readonly state: TaskState;
  readonly dispatcher: string;
  readonly priority: Priority;
  readonly scope: Scope;
  /** Its place among tasks of one priority. A count, so that order ignores the clock. */
  readonly order: number;
  /** These two are left out while they are the task's own id. */
  readonly ticket?: string;
  readonly trace?: string;
  readonly parent?: string;
  readonly attempt: number;
  readonly maxAttempts: number;
  /** How often it was started again after it had ended, and the attempts that it had spent by then. */
  readonly run: number;
  readonly earlierAttempts?: number;
  readonly updated: number;
  readonly claimBy: number;
  /** Whether it was claimed in time, once that is known. */
  readonly deadline?: "met" | "missed";
  readonly retryAt?: number;
  readonly worker?: string;
  readonly claim?: Claim;
  readonly past?: readonly PastClaim[];
  readonly note?: string;
  readonly error?: string;
  readonly approval?: Task["approval"];
  /** The `msg_group` in its dead letter. */
  readonly letter?: string;
  /** The other hub that runs it. */
  readonly hub?: string;
  /** A secret that travels with its request, so that only a hub on the way can return that. */
  readonly seal?: string;
  /** Where it came from, if this hub runs it for another. */
  readonly origin?: Origin;
}

// biome-ignore format: only a list of keys
const BLANK: Record<keyof TaskRecord, undefined> = {
  id: undefined, tenant: undefined, topic: undefined, state: undefined, dispatcher: undefined, priority: undefined,
  scope: undefined, order: undefined, ticket: undefined, trace: undefined, parent: undefined, attempt: undefined,
  maxAttempts: undefined, run: undefined, earlierAttempts: undefined, updated: undefined, claimBy: undefined,
  deadline: undefined, retryAt: undefined, worker: undefined, claim: undefined, past: undefined, note: undefined,
  error: undefined, approval: undefined, letter: undefined, hub: undefined, seal: undefined, origin: undefined,
};

/** The record with every key in place. V8 copies records of one shape many times faster than it adds a key to a copy. */
export function shaped(record: TaskRecord): TaskRecord {
  return Object.assign({ ...BLANK }, record);
}

/** A task with its content, as JSON objects' text. */
export interface WholeTask {
  readonly record: TaskRecord;
  /** The instruction, context, constraints and artifacts. */
  readonly body: string;
  readonly result?: string;
}

/** An unfinished task in memory, with its places in the ready queue and the timetable. */
export interface Slot {
  record: TaskRecord;
  readonly rank: number;
  readyPlace: number;
  due: number;
  duePlace: number;
}

export function newSlot(record: TaskRecord): Slot {
  return { record, rank: PRIORITIES.indexOf(record.priority), readyPlace: -1, due: 0, duePlace: -1 };
}

export const ticketOf = ({ ticket, id }: TaskRecord): string => ticket ?? id;
export const traceOf = ({ trace, id }: TaskRecord): string => trace ?? id;

const optionalTime = (time: number | undefined): string | undefined =>
  time === undefined ? undefined : formatTime(time);

/** The task as callers see it. Its content is joined on as text. */
export function taskJson({ record, body, result }: WholeTask): RawJson {
  const head: Omit<Task, "instruction"> = {
    task_id: record.id,
    topic: record.topic,
    state: record.state,
    dispatcher: record.dispatcher,
    priority: record.priority,
    scope: record.scope,
    ticket_id: ticketOf(record),
    trace_id: traceOf(record),
    parent: record.parent,
    hub: record.hub,
    attempt: record.attempt,
    max_attempts: record.maxAttempts,
    created: formatTime(timeOfId(record.id)),
    updated: formatTime(record.updated),
    claim_by: formatTime(record.claimBy),
    overdue: record.deadline === "missed" || undefined,
    retry_at: optionalTime(record.retryAt),
    worker: record.worker,
    lease_expires: optionalTime(record.claim?.lease.expires),
    note: record.note,
    error: record.error,
    approval: record.approval,
    attempts: record.past?.map(({ shown }) => shown),
  };
  const tail = result === undefined ? "}" : `,"result":${result}}`;
  return new RawJson(`${JSON.stringify(head).slice(0, -1)},${body.slice(1, -1)}${tail}`);
}

import { formatTime, HOUR, MINUTE, SECOND, type TaskSignal } from "@agentbus/protocol";
import type { StateWrite } from "@agentbus/storage";
import type { Attempt, Claim, TaskRecord } from "./record.ts";

// held ──approve──▶ pending ──claim──▶ processing ──▶ done
//                      ▲                   │
//                      └─ retry, lease lost, released      ──▶ failed
// any unfinished state ──▶ cancelled;  failed or cancelled ──retry_task──▶ held or pending
//
// A claim counts an attempt at once, so that a task which kills its workers runs out of them. Giving the task back, or
// making way for a critical one, takes that count back.

export const DEFAULT_CLAIM_WITHIN_MS = HOUR;

const FIRST_BACKOFF_MS = SECOND;
const LONGEST_BACKOFF_MS = 5 * MINUTE;
const REMEMBERED_CLAIMS = 20;
const REMEMBERED_ERROR_CHARACTERS = 200;

export interface Change {
  readonly record: TaskRecord;
  /** The event to publish, if any. */
  readonly signal?: TaskSignal;
  readonly result?: string;
  /** Who asked for it, unless the hub itself did. */
  readonly by?: string;
  /** Stored in the same commit. */
  readonly stateWrites?: readonly StateWrite[];
}

/** A task moved to another state. */
export function moved(
  record: TaskRecord,
  now: number,
  changes: Pick<TaskRecord, "state"> & Partial<TaskRecord>,
): Change {
  return { record: Object.assign({ ...record, retryAt: undefined, updated: now }, changes), signal: changes.state };
}

export function claimed(record: TaskRecord, claim: Claim): Change {
  return moved(record, claim.started, {
    state: "processing",
    claim,
    worker: claim.lease.holder,
    attempt: record.attempt + 1,
    deadline: record.deadline ?? "met",
  });
}

/** Moves a task on, and files the claim on it, if there is one. */
function unclaimed(
  record: TaskRecord,
  now: number,
  outcome: Attempt["outcome"],
  changes: Pick<TaskRecord, "state"> & Partial<TaskRecord>,
): Change {
  if (!record.claim) return moved(record, now, changes);
  const { lease, started } = record.claim;
  const { state, attempt = record.attempt, retryAt } = changes;
  const error = changes.error?.slice(0, REMEMBERED_ERROR_CHARACTERS);
  const shown = { worker: lease.holder, started: formatTime(started), ended: formatTime(now), outcome, error };
  const filed = { shown, token: lease.token, left: { state, attempt, updated: now, retryAt } };
  const past = [...(record.past ?? []), filed].slice(-REMEMBERED_CLAIMS);
  const worker = state === "pending" ? undefined : record.worker;
  return moved(record, now, { claim: undefined, note: undefined, worker, past, ...changes });
}

export function completed(record: TaskRecord, now: number, result: string): Change {
  return { result, ...unclaimed(record, now, "done", { state: "done", error: undefined }) };
}

export function released(record: TaskRecord, now: number): Change {
  const outcome = record.claim?.preempted ? "preempted" : "released";
  return unclaimed(record, now, outcome, { state: "pending", attempt: record.attempt - 1 });
}

const attemptsOfRun = ({ attempt, earlierAttempts = 0 }: TaskRecord): number => attempt - earlierAttempts;

export function failed(record: TaskRecord, now: number, error: string, retry: boolean): Change {
  if (retry && record.claim?.preempted) return released(record, now);
  const spent = attemptsOfRun(record);
  if (!retry || spent >= record.maxAttempts) return unclaimed(record, now, "failed", { state: "failed", error });
  const retryAt = now + Math.min(FIRST_BACKOFF_MS * 2 ** (spent - 1), LONGEST_BACKOFF_MS);
  return unclaimed(record, now, "failed", { state: "pending", error, retryAt });
}

/** The lease has been waited out already, so no pause follows. */
export function leaseExpired(record: TaskRecord, now: number): Change {
  if (record.claim?.preempted) return released(record, now);
  const state = attemptsOfRun(record) >= record.maxAttempts ? "failed" : "pending";
  return unclaimed(record, now, "lease_expired", { state, error: `the lease of ${record.worker} ran out` });
}

export function cancelled(record: TaskRecord, now: number, error: string): Change {
  return unclaimed(record, now, "cancelled", { state: "cancelled", error });
}

export function overdue(record: TaskRecord): Change {
  return { record: { ...record, deadline: "missed" }, signal: "overdue" };
}

/** An ended task begun again, with a fresh deadline and set of attempts. */
export function restarted(record: TaskRecord, now: number, state: "held" | "pending"): Change {
  return moved(record, now, {
    state,
    run: record.run + 1,
    earlierAttempts: record.attempt,
    claimBy: now + DEFAULT_CLAIM_WITHIN_MS,
    deadline: undefined,
    worker: undefined,
    letter: undefined,
    approval: state === "held" || record.approval?.decision === "denied" ? undefined : record.approval,
  });
}

export function isClaimable({ state, hub, retryAt = 0 }: TaskRecord, now: number): boolean {
  return state === "pending" && hub === undefined && retryAt <= now;
}

/** When the hub must next look at an open task. */
export function nextDue(record: TaskRecord, now: number): number {
  if (record.claim) return record.claim.lease.expires;
  if (record.deadline === undefined) return record.claimBy;
  return record.retryAt !== undefined && record.retryAt > now ? record.retryAt : Number.POSITIVE_INFINITY;
}

import { BusError, formatTime, type Output, quote, RawJson, SECOND } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Handlers } from "../door.ts";
import { isLive } from "../leases.ts";
import type { Parts } from "../parts.ts";
import { maySeeTask } from "./access.ts";
import { type Board, noSuchTask } from "./board.ts";
import { resultText } from "./content.ts";
import { eventNotice } from "./errands.ts";
import { changeKey } from "./open-tasks.ts";
import { type Attempt, type Claim, type PastClaim, type TaskRecord, taskJson } from "./record.ts";
import { type Change, completed, failed, released } from "./transitions.ts";

/** How long a worker that has been told to make way keeps its task, to wind down in. */
const WIND_DOWN_MS = 30 * SECOND;

interface Held {
  readonly task_id: string;
  readonly lease: string;
}

const WHY_OVER: Record<Attempt["outcome"], string> = {
  done: "you completed the task",
  failed: "you failed this attempt",
  released: "you released the task",
  preempted: "it made way for a critical task",
  lease_expired: "it ran out",
  cancelled: "the task was cancelled",
};

function claimOf({ claim }: TaskRecord, { lease }: Held, { agent }: Actor): Claim | undefined {
  return claim?.lease.token === lease && claim.lease.holder === agent ? claim : undefined;
}

function pastClaimOf({ past }: TaskRecord, { lease }: Held, { agent }: Actor): PastClaim | undefined {
  return past?.find(({ token, shown }) => token === lease && shown.worker === agent);
}

/** The task as the end of this claim left it. */
function asLeftBy(record: TaskRecord, claim: PastClaim): TaskRecord {
  const { past = [] } = record;
  if (past.at(-1) === claim && record.state === claim.left.state) return record;
  const { worker, error } = claim.shown;
  return {
    ...record,
    retryAt: undefined,
    ...claim.left,
    error,
    worker: claim.left.state === "pending" ? undefined : worker,
    claim: undefined,
    note: undefined,
    past: past.slice(0, past.indexOf(claim) + 1),
  };
}

/** What a worker does with a task that it holds. */
export function settleHandlers(
  { context, waiters, intake }: Parts,
  board: Board,
): Handlers<"progress" | "complete" | "fail" | "release"> {
  const { open } = board;

  function leaseLost(record: TaskRecord, input: Held, actor: Actor): BusError {
    const outcome = claimOf(record, input, actor) ? "lease_expired" : pastClaimOf(record, input, actor)?.shown.outcome;
    if (!outcome && !maySeeTask(context.policy, actor, record)) return noSuchTask(record.id);
    const why = outcome ? `is over, as ${WHY_OVER[outcome]}` : `is not one that ${quote(actor.agent)} was given`;
    return new BusError(
      "lease_lost",
      `the lease ${quote(input.lease)} on the task ${quote(record.id)} ${why}: stop work on it, and claim another`,
    );
  }

  /** Ends a claim. If it already ended in one of the ways in `repeats`, the answer is what it was then. */
  async function settle(
    input: Held,
    actor: Actor,
    repeats: readonly Attempt["outcome"][],
    end: (record: TaskRecord, now: number) => Change,
  ): Promise<{ task: RawJson }> {
    let earlier: PastClaim | undefined;
    const outcome = await board.change({ tenant: actor.tenant, id: input.task_id }, (record, now) => {
      const claim = claimOf(record, input, actor);
      if (claim && isLive(claim.lease, now)) return { by: actor.agent, ...end(record, now) };
      earlier = pastClaimOf(record, input, actor);
      if (earlier && repeats.includes(earlier.shown.outcome)) return undefined;
      throw leaseLost(record, input, actor);
    });
    if (!earlier) return { task: outcome.json };
    const record = asLeftBy(outcome.record, earlier);
    return {
      task: taskJson({ record, body: outcome.body, result: record.state === "done" ? outcome.result : undefined }),
    };
  }

  async function renew(input: Held, actor: Actor, note: string | undefined): Promise<Output<"progress">> {
    const key = { tenant: actor.tenant, id: input.task_id };
    let stop: Output<"progress">["stop"];
    const { record, json, changed } = await board.change(key, (record, now) => {
      const claim = claimOf(record, input, actor);
      if (!claim || !isLive(claim.lease, now)) {
        const outcome = pastClaimOf(record, input, actor)?.shown.outcome;
        if (outcome !== "cancelled" && outcome !== "preempted") throw leaseLost(record, input, actor);
        stop = outcome;
        return undefined;
      }
      const preempted = claim.preempted || isChosen(key) || undefined;
      stop = preempted && "preempted";
      if (claim.preempted) return undefined;
      const expires = now + (preempted ? Math.min(claim.lease.ms, WIND_DOWN_MS) : claim.lease.ms);
      const renewed = { ...claim, preempted, lease: { ...claim.lease, expires } };
      return { record: { ...record, claim: renewed, note: note ?? record.note } };
    });
    if (changed && note !== undefined) {
      const { tenant, header, payload, meta } = eventNotice(record, json, "progress");
      intake.announce({ tenant, header, payload: new RawJson(payload), meta: new RawJson(meta) });
    }
    const claim = claimOf(record, input, actor);
    return { stop, lease_expires: claim && formatTime(claim.lease.expires) };
  }

  function isChosen(key: { tenant: string; id: string }): boolean {
    const slot = open.slot(key);
    return slot !== undefined && open.preemption.isChosen(slot);
  }

  return {
    async progress(input, actor, signal) {
      const reply = await renew(input, actor, input.note);
      if (reply.stop || !input.wait_ms) return reply;
      const key = { tenant: actor.tenant, id: input.task_id };
      const claimNow = (): Claim | undefined => {
        const record = open.slot(key)?.record;
        return record && claimOf(record, input, actor);
      };
      const mustStop = async (): Promise<boolean> => !claimNow() || claimNow()?.preempted || isChosen(key);
      // The wait ends in time for the worker to renew again.
      const ms = Math.min(input.wait_ms, (claimNow()?.lease.ms ?? 0) / 2);
      const stopped = await waiters.until(mustStop, Boolean, { keys: [changeKey(key.id)], ms, signal });
      return stopped ? renew(input, actor, undefined) : reply;
    },
    complete(input, actor) {
      const result = resultText(input, context.limits);
      return settle(input, actor, ["done"], (record, now) => completed(record, now, result));
    },
    fail(input, actor) {
      const { error, retry = true } = input;
      return settle(input, actor, ["failed", "preempted"], (record, now) => failed(record, now, error, retry));
    },
    release: (input, actor) => settle(input, actor, ["released", "preempted", "cancelled"], released),
  };
}

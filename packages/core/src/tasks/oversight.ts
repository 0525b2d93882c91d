import { BusError, formatTime, hasEnded, type Parsed, quote, type RawJson, type Task } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Letter } from "../dead-letters/dead-letters.ts";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import { isInCharge, requireCharge, requireSight } from "./access.ts";
import type { Board } from "./board.ts";
import type { Dispatch } from "./dispatch.ts";
import { changeKey } from "./open-tasks.ts";
import type { TaskRecord } from "./record.ts";
import { cancelled, moved, restarted } from "./transitions.ts";

function wrongState({ id, state }: TaskRecord, remedy: string): BusError {
  return new BusError("conflict", `the task ${quote(id)} is ${state}: ${remedy}`);
}

/** What dispatchers, judges and operators do with a task. */
export function oversightHandlers(
  { context, waiters, deadLetters }: Parts,
  board: Board,
  dispatch: Dispatch,
): Handlers<"dispatch" | "get_task" | "cancel_task" | "retry_task" | "approve" | "deny"> {
  const { policy } = context;

  async function decide(
    decision: NonNullable<Task["approval"]>["decision"],
    { id, reason }: Parsed<"approve">,
    { tenant, caller }: Actor,
  ): Promise<{ task: RawJson }> {
    // The record names the token's holder, whichever agent it acts as.
    const by = caller.sub;
    const { json } = await board.change({ tenant, id }, (before, now) => {
      if (before.state !== "held") {
        if (before.approval?.decision === decision) return undefined;
        throw wrongState(before, "only a held task awaits a decision, and list_approvals shows those");
      }
      const decided = { ...before, approval: { decision, by, time: formatTime(now), reason } };
      if (decision === "approved") return { ...moved(decided, now, { state: "pending" }), by };
      return { ...cancelled(decided, now, `denied by ${by}${reason ? `: ${reason}` : ""}`), by };
    });
    return { task: json };
  }

  /** A task runs in its dispatcher's name, so a judge may do neither what it could not nor what the dispatcher could not. */
  function readmit(actor: Actor, record: TaskRecord): "held" | "pending" {
    // The other hub would judge the dispatcher alone.
    if (record.hub !== undefined) requireCharge(actor, record, "send out again");
    const state = dispatch.admit(actor, record);
    if (isInCharge(actor, record)) return state;
    return dispatch.admit({ tenant: record.tenant, agent: record.dispatcher }, record) === "held" ? "held" : state;
  }

  return {
    async dispatch(input, actor) {
      const { record, json, changed } = await dispatch.fromAgent(input, actor);
      const matching_workers = record.hub === undefined ? board.open.workers.count(record) : 0;
      return { task: json, matching_workers, duplicate: !changed || undefined };
    },
    async get_task({ task_id, wait_ms = 0, seen }, actor, signal) {
      const { json } = await waiters.until(
        async () => {
          const outcome = await board.read({ tenant: actor.tenant, id: task_id });
          requireSight(policy, actor, outcome.record);
          return outcome;
        },
        ({ record: { state, note } }) =>
          hasEnded(state) || (seen !== undefined && (seen.state !== state || seen.note !== note)),
        { keys: [changeKey(task_id)], ms: wait_ms, signal },
      );
      return { task: json };
    },
    async cancel_task({ task_id }, actor) {
      const { json } = await board.change({ tenant: actor.tenant, id: task_id }, (record, now) => {
        requireSight(policy, actor, record);
        requireCharge(actor, record, "cancel");
        if (record.state === "cancelled") return undefined;
        if (hasEnded(record.state)) throw wrongState(record, "it is too late to cancel it");
        return { ...cancelled(record, now, `cancelled by ${actor.agent}`), by: actor.agent };
      });
      return { task: json };
    },
    async retry_task({ task_id }, actor) {
      let letters: Letter[] = [];
      // A judge can hear of a failure before its dead letter, which this must take away, has been filed.
      await board.outbox.settled();
      const { json } = await board.change({ tenant: actor.tenant, id: task_id }, (record, now) => {
        requireSight(policy, actor, record);
        // Two judges may answer one failure, and a call may be repeated.
        if (!hasEnded(record.state) && record.run > 0) return undefined;
        if (record.state === "cancelled") requireCharge(actor, record, "bring back");
        else if (record.state !== "failed") throw wrongState(record, "only a failed or cancelled task can be retried");
        if (record.origin) throw wrongState(record, `retry it at the hub ${quote(record.origin.hub)}, which sent it`);
        const change = restarted(record, now, readmit(actor, record));
        letters = record.letter === undefined ? [] : deadLetters.about(record.tenant, record.letter);
        letters = letters.filter(({ reason }) => reason === "task_failed");
        return { ...change, by: actor.agent, stateWrites: letters.flatMap((letter) => deadLetters.removal(letter)) };
      });
      deadLetters.forget(letters);
      return { task: json };
    },
    approve: (input, actor) => decide("approved", input, actor),
    deny: (input, actor) => decide("denied", input, actor),
  };
}

import { checkZone, DEFAULT_CLAIM_PATTERN, MINUTE, type Parsed, Turns } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Handlers } from "../door.ts";
import { isLive, newLease } from "../leases.ts";
import type { Parts } from "../parts.ts";
import type { Board, Outcome } from "./board.ts";
import { claimKey } from "./open-tasks.ts";
import type { Slot } from "./record.ts";
import { claimed, isClaimable, released } from "./transitions.ts";

const DEFAULT_LEASE_MS = 5 * MINUTE;

type Request = Parsed<"claim">;

export function claimHandler({ context }: Parts, board: Board): Handlers<"claim"> {
  const { clock, policy, limits } = context;
  const { open } = board;
  const repeats = new Turns();

  /** Nothing if the task was cancelled, or the caller has gone, since it left the queue. */
  async function grant(
    slot: Slot,
    input: Request,
    { agent }: Actor,
    signal?: AbortSignal,
  ): Promise<Outcome | undefined> {
    const { topic: pattern = DEFAULT_CLAIM_PATTERN, lease_ms = DEFAULT_LEASE_MS, idempotency_key } = input;
    let outcome: Outcome | undefined;
    try {
      outcome = await board.change(slot.record, (record, now) => {
        if (!isClaimable(record, now) || signal?.aborted) return undefined;
        const { tenant, topic, scope } = record;
        policy.check({ gate: "bus.claim", tenant, agent, topic, scope });
        const claim = { lease: newLease(agent, lease_ms, now), pattern, started: now, idempotencyKey: idempotency_key };
        return { by: agent, ...claimed(record, claim) };
      });
    } finally {
      if (!outcome?.changed) board.putBack(slot);
    }
    if (!outcome.changed) return undefined;
    if (!signal?.aborted) return outcome;
    // Nobody will read this reply, so the task would otherwise sit out its lease.
    const { claim } = outcome.record;
    await board.change(slot.record, (record, now) => (record.claim === claim ? released(record, now) : undefined));
    return undefined;
  }

  async function next(input: Request, actor: Actor, signal?: AbortSignal): Promise<Outcome | undefined> {
    const { topic: pattern = DEFAULT_CLAIM_PATTERN, wait_ms = 0 } = input;
    const waitUntil = clock.now() + Math.min(wait_ms, limits.wait_ms);
    open.workers.see(actor, pattern);
    while (!signal?.aborted) {
      const left = Math.min(waitUntil - clock.now(), wait_ms);
      const slot = open.take(actor, pattern) ?? (left > 0 && (await open.workers.wait(actor, pattern, left, signal)));
      if (!slot) break;
      const outcome = await grant(slot, input, actor, signal);
      if (outcome) return outcome;
    }
    return undefined;
  }

  async function repeatedOrNext(
    key: string,
    input: Request,
    actor: Actor,
    signal?: AbortSignal,
  ): Promise<Outcome | undefined> {
    // The last try may have been given a task although its commit failed.
    if (board.hasDoubts) await board.clearDoubts();
    const slot = open.claimedWith(key);
    const earlier = slot && (await board.read(slot.record));
    const claim = earlier?.record.claim;
    if (claim && open.claimedWith(key) === slot && isLive(claim.lease, clock.now())) return earlier;
    return next(input, actor, signal);
  }

  return {
    async claim(input, actor, signal) {
      const { topic = DEFAULT_CLAIM_PATTERN, idempotency_key } = input;
      checkZone(topic, context.zones);
      policy.checkPattern({ gate: "bus.claim", tenant: actor.tenant, agent: actor.agent, topic }, { spend: false });
      const key = idempotency_key === undefined ? undefined : claimKey(actor, idempotency_key);
      const outcome = await (key === undefined
        ? next(input, actor, signal)
        : repeats.take(key, () => repeatedOrNext(key, input, actor, signal)));
      return outcome ? { task: outcome.json, lease: outcome.record.claim?.lease.token } : { task: null };
    },
  };
}

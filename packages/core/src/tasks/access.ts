import { BusError, quote, signalTopic } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import { mayRead } from "../mail/visibility.ts";
import type { Policy } from "../policy/policy.ts";
import { noSuchTask } from "./board.ts";
import type { TaskRecord } from "./record.ts";

export function isInCharge(actor: Actor, record: TaskRecord): boolean {
  return actor.seesAll || actor.agent === record.dispatcher;
}

/** Its events show a whole task, so beside those involved it is open to just those who may read them. */
export function maySeeTask(policy: Policy, actor: Actor, record: TaskRecord): boolean {
  if (isInCharge(actor, record) || actor.agent === record.worker) return true;
  const { topic, state, scope } = record;
  const scopes = scope === "private" ? [scope] : (["private", scope] as const);
  return [topic, signalTopic(topic, state)].every((each) => scopes.every((as) => mayRead(policy, actor, each, as)));
}

/** Refuses as if there were no such task. */
export function requireSight(policy: Policy, actor: Actor, record: TaskRecord): void {
  if (!maySeeTask(policy, actor, record)) throw noSuchTask(record.id);
}

export function requireCharge(actor: Actor, record: TaskRecord, verb: string): void {
  if (isInCharge(actor, record)) return;
  throw new BusError(
    "forbidden",
    `only its dispatcher ${quote(record.dispatcher)} or an operator may ${verb} the task ${quote(record.id)}: ask one of them`,
  );
}

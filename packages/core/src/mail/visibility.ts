import type { Scope } from "@agentbus/protocol";
import type { AgentKey } from "../agents/roster.ts";
import type { Actor } from "../caller.ts";
import type { Policy } from "../policy/policy.ts";
import type { Header } from "./stored-message.ts";

/** Whether the policy lets an agent read one concrete topic, by whatever means. */
export function mayRead(policy: Policy, { tenant, agent }: AgentKey, topic: string, scope: Scope): boolean {
  return policy.allows({ gate: "bus.subscribe", tenant, agent, topic, scope });
}

/** Whether history, the live feed or a look-up by id may show this message of the actor's tenant. */
export function maySee(policy: Policy, actor: Actor, { sender, to, topic, scope }: Header): boolean {
  if (actor.seesAll || actor.agent === sender) return true;
  return topic === undefined ? actor.agent === to : mayRead(policy, actor, topic, scope);
}

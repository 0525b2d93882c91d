import { matchesGlob, parseDuration, quote, type Scope } from "@agentbus/protocol";
import { fields } from "@agentbus/protocol/actions";
import { z } from "zod";

const GATES = ["bus.send", "bus.subscribe", "bus.dispatch", "bus.claim"] as const;

export type Gate = (typeof GATES)[number];

/** What the policy is asked about. */
export interface GateRequest {
  readonly gate: Gate;
  readonly tenant: string;
  readonly agent: string;
  readonly topic?: string;
  readonly to?: string;
  readonly scope?: Scope;
}

export interface Rate {
  readonly count: number;
  readonly ms: number;
  readonly text: string;
}

function parseRate(text: string): Rate {
  const [, count, period = ""] = /^\s*([1-9]\d*)\s*\/(.+)$/.exec(text) ?? [];
  const ms = parseDuration(period) ?? parseDuration(`1${period}`);
  if (!ms) throw new Error(`${quote(text)} is not a rate: write a count and a period, such as 100/min or 5/10s`);
  return { count: Number(count), ms, text };
}

const rule = z
  .strictObject({
    action: fields.keyword([...GATES, "bus.*", "*"]),
    agent: fields.glob.optional(),
    to: fields.glob.optional(),
    tenant: fields.glob.optional(),
    topic: fields.pattern.optional(),
    scope: fields.keyword(["private", "commons"]).optional(),
    effect: fields.keyword(["allow", "deny", "approve"]),
    rate: fields.checkedString(parseRate).optional(),
  })
  .refine(({ effect, action }) => effect !== "approve" || action === "bus.dispatch", {
    path: ["effect"],
    error: "approve is for dispatches only: set the action to bus.dispatch",
  })
  .refine(({ effect, rate }) => effect !== "deny" || !rate, {
    path: ["rate"],
    error: "a rule that denies has no rate: use effect: allow to allow up to that rate",
  })
  .refine(({ to, topic }) => to === undefined || topic === undefined, {
    path: ["to"],
    error: "no message has both to and topic, so this rule never matches: write two rules",
  })
  .refine(({ to, action }) => to === undefined || action !== "bus.subscribe", {
    path: ["to"],
    error: "a subscription has no recipient, so this rule never matches: name the subscriber in agent",
  });

/** The shape of a policy file. */
export const policyFile = z.strictObject({ rules: z.array(rule) });

export type Rule = z.output<typeof rule>;

export const SHIPPED_RULES: readonly Rule[] = [
  { action: "bus.dispatch", topic: "*.*.local.>", effect: "approve" },
  { action: "bus.dispatch", topic: "*.*.core.>", effect: "approve" },
  { action: "bus.dispatch", agent: "*@*", effect: "approve" },
  { action: "*", effect: "allow" },
];

/** Whether the rule is about this gate, tenant, agent and recipient. Topic and scope are judged apart. */
export function concerns(rule: Rule, { gate, tenant, agent, to }: GateRequest): boolean {
  return (
    matchesGlob(rule.action, gate) &&
    (rule.tenant === undefined || matchesGlob(rule.tenant, tenant)) &&
    (rule.agent === undefined || matchesGlob(rule.agent, agent)) &&
    (rule.to === undefined || (to !== undefined && matchesGlob(rule.to, to)))
  );
}

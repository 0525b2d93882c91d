import { z } from "zod";
import { TRIAL_ID } from "../trials.ts";
import { action } from "./define.ts";
import { count, pageSize, time } from "./fields.ts";

/** A tenant's running totals. They start again from zero, with a new `since`, whenever the hub does. */
export const counters = z.object({
  since: time.describe("When counting began."),
  now: time.describe("The hub's time at this reading, to work out rates by."),
  accepted: count.describe("Messages stored."),
  delivered: count.describe("Copies of them put in agents' mailboxes."),
  acknowledged: count.describe("Messages that agents acknowledged."),
  refused: count.describe("Messages turned away by the policy, a limit or a fault."),
});

const auditKind = z.enum(["denial", "approval", "redrive", "discard", "purge", "token", "peer", "backup"]);

const auditEntry = z.object({
  id: z.string(),
  time,
  kind: auditKind,
  action: z.string().describe("The action, or the gate of the policy."),
  by: z.string().describe("Who did it, or tried to."),
  details: z.record(z.string(), z.union([z.string(), z.number(), z.boolean(), z.array(z.string())])),
  times: count.optional().describe("How often a denial came within a minute, if more than once."),
});

export const finding = z.object({
  check: z.string().describe("What was looked at."),
  level: z.enum(["ok", "warn", "fail"]),
  message: z.string(),
  fix: z.string().optional().describe("What to do, unless it is ok."),
});

export const operationActions = {
  read_audit: action({
    role: "operator",
    help: "List denials and operators' changes, newest first.",
    input: {
      kind: auditKind.optional().describe("Only entries of this kind."),
      by: z.string().min(1).max(256).optional().describe("Only what this agent or operator did."),
      after: z.string().max(64).optional().describe("The next of the page before."),
      limit: pageSize.optional().describe("At most this many. Default 50, and never over 500."),
    },
    output: {
      entries: z.array(auditEntry),
      next: z.string().optional().describe("There may be more, even after a short page: pass this as after."),
    },
  }),
  diagnose: action({
    role: "operator",
    help: "Check the disk, the backend, the state store, each link, the mailboxes and the dead letters.",
    input: {},
    output: { findings: z.array(finding) },
  }),
  metrics: action({
    role: "metrics",
    help: "Give the tenant's metrics, as GET /metrics does.",
    input: {},
    output: { text: z.string().describe("In Prometheus's text format.") },
  }),
  backup: action({
    role: "operator",
    waits: true,
    help: "Write a backup of an embedded hub into its home. Only the owner may.",
    input: {},
    output: { file: z.string().describe("Its path on the hub's machine."), bytes: count, time },
  }),
  end_trial: action({
    role: "operator",
    help: "Remove what a run of `agentbus bench` or `agentbus doctor` made, and what killed runs left.",
    input: {
      id: z.string().regex(TRIAL_ID, "give the agentbus-trial-… part of its agents' names").describe("The run."),
    },
    output: {
      agents: count.describe("How many went, with their mailboxes and subscriptions."),
      journal_cleared: z.boolean().describe("Otherwise its messages stay in the journal for the usual time."),
    },
  }),
};

export type AuditEntry = z.output<typeof auditEntry>;
export type Finding = z.output<typeof finding>;

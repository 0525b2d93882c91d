import { z } from "zod";
import { DAY } from "../clock.ts";
import { quote } from "../errors.ts";
import { isTimeOrderedId } from "../ids.ts";
import { hubId } from "../names.ts";
import { claimPattern, defaultTaskTopic, PRIORITIES, TASK_STATES, taskTopic } from "../task-topics.ts";
import { action } from "./define.ts";
import {
  address,
  checkedString,
  count,
  idempotencyKey,
  json,
  label,
  pageSize,
  pattern,
  scope,
  time,
  waitMs,
} from "./fields.ts";

const MAX_ERROR_CHARACTERS = 8192;

const state = z.enum(TASK_STATES);
const priority = z.enum(PRIORITIES);
const logs = z.union([z.string(), z.array(z.string())]);

const taskId = checkedString((text) => {
  if (isTimeOrderedId(text)) return text;
  throw new Error(`${quote(text)} is not a task id: copy the task_id of a task`);
});

const kind = checkedString((text) => {
  if (text.includes(".")) throw new Error(`${quote(text)} is not a kind: write one word, or give a whole topic`);
  taskTopic(defaultTaskTopic(text));
  return text;
});

const instant = checkedString((text) => {
  if (z.iso.datetime({ offset: true }).safeParse(text.toUpperCase()).success) return Date.parse(text);
  throw new Error(`${quote(text)} is not a time: write one like 2030-01-31T17:00:00Z`);
});

const attempt = z.object({
  worker: z.string(),
  started: time,
  ended: time,
  outcome: z.enum(["done", "failed", "released", "preempted", "lease_expired", "cancelled"]),
  error: z.string().optional().describe("Its first 200 characters."),
});

export const task = z.object({
  task_id: z.string(),
  topic: z.string().describe("As dispatched, so it ends in pending whatever the state."),
  state,
  dispatcher: z.string(),
  priority,
  scope,
  ticket_id: z.string(),
  trace_id: z.string(),
  parent: z.string().optional(),
  hub: z.string().optional().describe("The other hub that runs it."),
  attempt: count.describe("How many attempts it has spent, counting one under way."),
  max_attempts: count,
  created: time,
  updated: time,
  claim_by: time,
  overdue: z.boolean().optional().describe("Nobody had claimed it by claim_by."),
  retry_at: time.optional().describe("After a failure, it cannot be claimed before this."),
  worker: z.string().optional(),
  lease_expires: time.optional(),
  note: z.string().optional().describe("From the worker's last progress."),
  error: z.string().optional(),
  approval: z
    .object({ decision: z.enum(["approved", "denied"]), by: z.string(), time, reason: z.string().optional() })
    .optional(),
  attempts: z.array(attempt).optional().describe("The last 20 claims that are over."),
  instruction: z.string(),
  context: z.unknown().optional(),
  constraints: z.unknown().optional(),
  artifacts: z.unknown().optional(),
  result: z
    .object({ output: z.unknown(), logs: logs.optional(), metrics: z.record(z.string(), z.unknown()).optional() })
    .optional(),
});

const named = { task_id: taskId.describe("The task.") };
const held = { ...named, lease: z.string().min(1).max(64).describe("The lease that claim gave.") };

const paging = {
  after: taskId.optional().describe("The next of the page before."),
  limit: pageSize.optional().describe("At most this many. Default 50."),
};

const next = z.string().optional().describe("There may be more: pass this as after.");

const decision = {
  id: taskId.describe("The held task's id."),
  reason: z.string().max(1024).optional().describe("Recorded with the decision."),
};

export const taskActions = {
  dispatch: action({
    role: "agent",
    help: "Hand out a task. Exactly one fitting worker takes it, and its outcome comes to you as a direct message.",
    input: {
      objective: z.string().regex(/\S/, "say what is to be done").describe("What is to be done."),
      topic: checkedString(taskTopic)
        .optional()
        .describe("root.domain.zone.entity.aspect.pending. Default swarm.fleet.cluster.any.KIND.pending."),
      kind: kind.optional().describe("One word for the default topic. Default develop."),
      context: json.optional().describe("Any JSON that the worker needs."),
      constraints: json.optional().describe("Rules that the work must keep to, as any JSON."),
      artifacts: json.optional().describe("Paths or links to work on, as any JSON."),
      priority: priority.optional().describe("Default normal. critical may stop a lesser task."),
      ticket_id: label.optional().describe("Groups tasks. Default: the parent's, else this task's id."),
      trace_id: label.optional().describe("For tracing. Default: the parent's, else this task's id."),
      parent: taskId.optional().describe("The task that this is a part of."),
      claim_by: instant.optional().describe("You are told if nobody has claimed it by this time. Default in an hour."),
      max_attempts: z.int().min(1).max(100).optional().describe("Default 3."),
      scope: scope.optional().describe("commons lets it run at another hub. Default private."),
      hub: checkedString((text) => hubId(text.toLowerCase()))
        .optional()
        .describe("The linked hub to run it at."),
      idempotency_key: idempotencyKey.optional(),
    },
    output: {
      task,
      matching_workers: count.describe("This hub's agents that lately claimed with a fitting pattern."),
      duplicate: z.boolean().optional(),
    },
  }),
  claim: action({
    role: "agent",
    waits: true,
    help: "Take the most urgent fitting task. End it with complete, fail or release, and renew its lease with progress.",
    input: {
      topic: checkedString(claimPattern).optional().describe("A pattern. Default *.*.cluster.>"),
      lease_ms: z
        .int()
        .min(100)
        .max(7 * DAY)
        .optional()
        .describe("The task goes to another if you are silent for this long. Default 300,000."),
      wait_ms: waitMs.optional(),
      idempotency_key: idempotencyKey.optional().describe("A repeat gives the same task while you hold it."),
    },
    output: { task: task.nullable(), lease: z.string().optional() },
  }),
  progress: action({
    role: "agent",
    waits: true,
    help: "Renew your lease. If stop is preempted, stop and release the task; if it is cancelled, just stop.",
    input: {
      ...held,
      note: z.string().max(1024).optional().describe("How far you are."),
      wait_ms: waitMs.optional().describe("After renewing, wait this long for a reason to stop. Default 0."),
    },
    output: { stop: z.enum(["preempted", "cancelled"]).optional(), lease_expires: time.optional() },
  }),
  complete: action({
    role: "agent",
    help: "Finish your task with its result.",
    input: {
      ...held,
      output: json.describe("The result: any JSON value."),
      logs: logs.optional().describe("Text, or a list of lines."),
      metrics: json.optional().describe("A JSON object of measurements."),
    },
    output: { task },
  }),
  fail: action({
    role: "agent",
    help: "Give up this attempt. The task is tried again after a pause, until its attempts are spent.",
    input: {
      ...held,
      error: z.string().min(1).max(MAX_ERROR_CHARACTERS).describe("What went wrong."),
      retry: z.boolean().optional().describe("false fails the task for good. Default true."),
    },
    output: { task },
  }),
  release: action({
    role: "agent",
    help: "Give your task back, with no attempt spent.",
    input: held,
    output: { task },
  }),
  get_task: action({
    role: "agent",
    waits: true,
    help: "Show a task. With wait_ms, wait until it ends.",
    input: {
      ...named,
      wait_ms: waitMs.optional(),
      seen: z
        .strictObject({ state, note: z.string().optional() })
        .optional()
        .describe("The state and note that you last saw: the wait also ends when either differs."),
    },
    output: { task },
  }),
  list_tasks: action({
    role: "agent",
    help: "List the tasks that you may see, newest first.",
    input: {
      state: state.optional().describe("Only those in this state."),
      ticket_id: label.optional().describe("Only those of this ticket."),
      trace_id: label.optional().describe("Only those of this trace."),
      topic: pattern.optional().describe("Only those whose topic fits this pattern."),
      dispatcher: address.optional().describe("Only those that this agent dispatched."),
      ...paging,
    },
    output: { tasks: z.array(task), next },
  }),
  cancel_task: action({
    role: "agent",
    help: "Cancel a task that you dispatched. Its worker is told to stop.",
    input: named,
    output: { task },
  }),
  retry_task: action({
    role: "agent",
    help: "Run a failed or cancelled task again, with a fresh set of attempts. The policy judges it as your dispatch.",
    input: named,
    output: { task },
  }),
  list_approvals: action({
    role: "operator",
    help: "List the tasks that the policy holds for approval, newest first.",
    input: paging,
    output: { approvals: z.array(z.object({ id: z.string(), task })), next },
  }),
  approve: action({
    role: "operator",
    help: "Let a held task run.",
    input: decision,
    output: { task },
  }),
  deny: action({
    role: "operator",
    help: "Cancel a held task, and tell its dispatcher why.",
    input: decision,
    output: { task },
  }),
};

import { formatTime, hasEnded, parseKeepingRaw, RESERVED_SENDER, stringify, TASK_STATES } from "@agentbus/protocol";
import { fields } from "@agentbus/protocol/actions";
import { z } from "zod";
import type { Notice } from "./outbox.ts";
import { type Origin, type TaskRecord, ticketOf, traceOf, type WholeTask } from "./record.ts";

// What hubs say to each other about a task, as direct commons messages to `agentbus@hub`. The meta names the task by its
// id and run at the hub that dispatched it, so that news of an earlier run changes nothing.

const about = { task_id: fields.messageId, run: fields.count };

export const remoteMeta = z.discriminatedUnion("kind", [
  /** From the dispatcher. The payload is the parameters of `dispatch`. */
  z.object({ kind: z.literal("task_request"), ...about, seal: z.string().optional() }),
  z.object({ kind: z.literal("task_cancel"), ...about }),
  /** From the hub that runs it. Once it is done, the payload is its result. */
  z.object({
    kind: z.literal("task_report"),
    ...about,
    state: z.enum(TASK_STATES),
    attempt: fields.count.optional(),
    worker: fields.name.optional(),
    error: z.string().optional(),
  }),
  /** From a transit hub, back to the sender of a request or a result that it could not bring to `hub`. */
  z.object({
    kind: z.literal("task_returned"),
    ...about,
    what: z.enum(["request", "result"]),
    hub: z.string(),
    seal: z.string().optional(),
    detail: z.string(),
  }),
]);

export type RemoteMeta = z.output<typeof remoteMeta>;
export type Report = Extract<RemoteMeta, { kind: "task_report" }>;
export type Returned = Extract<RemoteMeta, { kind: "task_returned" }>;

/** Keeps a report within the default limit on meta, even if every character is escaped. */
const REPORTED_ERROR_CHARACTERS = 2000;

function notice(tenant: string, sender: string, hub: string, meta: RemoteMeta, payload = "null"): Notice {
  const header = { sender, to: `${RESERVED_SENDER}@${hub}`, scope: "commons" } as const;
  return { tenant, header, payload, meta: JSON.stringify(meta) };
}

export function reportNotice(
  tenant: string,
  { hub, id, run }: Origin,
  { state, attempt, worker, error }: Pick<Report, "state" | "attempt" | "worker" | "error">,
  result?: string,
): Notice {
  const news = { state, attempt, worker, error: error?.slice(0, REPORTED_ERROR_CHARACTERS) };
  return notice(tenant, RESERVED_SENDER, hub, { kind: "task_report", task_id: id, run, ...news }, result);
}

export function returnNotice(tenant: string, senderHub: string, returned: Returned): Notice {
  return notice(tenant, RESERVED_SENDER, senderHub, returned);
}

function requestPayload({ record, body }: WholeTask): string {
  const { instruction, ...content } = parseKeepingRaw(body) as { instruction: string };
  return stringify({
    objective: instruction,
    ...content,
    topic: record.topic,
    priority: record.priority,
    ticket_id: ticketOf(record),
    trace_id: traceOf(record),
    claim_by: formatTime(record.claimBy),
    max_attempts: record.maxAttempts,
  });
}

/** What another hub must hear of a change, if anything. */
export function remoteNotice(before: TaskRecord | undefined, task: WholeTask): Notice | undefined {
  const { tenant, id, run, state, hub, seal, origin, dispatcher } = task.record;
  if (origin) {
    const isNews = hasEnded(state) || state === "processing" || before?.state === "processing";
    return isNews ? reportNotice(tenant, origin, task.record, task.result) : undefined;
  }
  if (hub === undefined) return undefined;
  const wasSent = before?.state === "pending" || before?.state === "processing";
  if (state === "pending" && !wasSent) {
    return notice(tenant, dispatcher, hub, { kind: "task_request", task_id: id, run, seal }, requestPayload(task));
  }
  if (state !== "cancelled" || !wasSent) return undefined;
  return notice(tenant, RESERVED_SENDER, hub, { kind: "task_cancel", task_id: id, run });
}

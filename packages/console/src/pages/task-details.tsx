import type { Task } from "@agentbus/protocol";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { href } from "../live/route.ts";
import { useAction } from "../live/use-action.ts";
import { labelOf } from "../view/format.ts";
import { Badge, Facts, Problem } from "../view/layout.tsx";
import { Payload } from "../view/payload.tsx";
import { Ago, Text } from "../view/text.tsx";

/** What may be done with a task in its state. */
function TaskButtons({ task: { task_id, state } }: { task: Task }): VNode {
  const { busy, error, run } = useAction();
  const [reason, setReason] = useState("");
  const decide = (action: "approve" | "deny"): void =>
    run((bus) => bus.call(action, { id: task_id, reason: reason || undefined }));
  const change = (action: "cancel_task" | "retry_task"): void => run((bus) => bus.call(action, { task_id }));
  return (
    <>
      <Problem error={error} />
      <div class="toolbar">
        {state === "held" && (
          <>
            <input
              class="grow"
              aria-label="Reason"
              placeholder="Reason, for the record (optional)"
              onInput={({ currentTarget }) => setReason(currentTarget.value)}
            />
            <button type="button" class="danger" disabled={busy} onClick={() => decide("deny")}>
              Deny
            </button>
            <button type="button" class="primary" disabled={busy} onClick={() => decide("approve")}>
              Approve
            </button>
          </>
        )}
        {(state === "pending" || state === "processing") && (
          <button type="button" class="danger" disabled={busy} onClick={() => change("cancel_task")}>
            Cancel task
          </button>
        )}
        {(state === "failed" || state === "cancelled") && (
          <button type="button" disabled={busy} onClick={() => change("retry_task")}>
            Run again
          </button>
        )}
      </div>
    </>
  );
}

export function TaskDetails({ task }: { task: Task }): VNode {
  const { context, constraints, artifacts, result } = task;
  const bodies = {
    context,
    constraints,
    artifacts,
    output: result?.output,
    logs: result?.logs,
    metrics: result?.metrics,
  };
  return (
    <>
      <h3 class="prose">
        <Text of={task.instruction} />
      </h3>
      <Facts
        of={{
          State: (
            <span>
              <Badge of={task.state} /> <Ago time={task.updated} />
            </span>
          ),
          From: task.dispatcher,
          Topic: task.topic,
          Priority: task.priority,
          Hub: task.hub,
          Worker: task.worker,
          Progress: task.note,
          Error: task.error,
          Ticket: (
            <a href={href("tasks", { ticket: task.ticket_id })}>
              <Text of={task.ticket_id} />
            </a>
          ),
        }}
      />
      {Object.entries(bodies).map(
        ([name, body]) => body !== undefined && <Payload key={name} of={body} label={labelOf(name)} />,
      )}
      <TaskButtons task={task} />
    </>
  );
}

import type { Input } from "@agentbus/protocol";
import type { CloudEvent } from "../events/event.ts";
import { type JsonObject, membersOf, stringIn } from "../json.ts";

/** What a native worker's `.done`, `.failed` or `.progress` says. Its signal decides which of the last three counts. */
export interface WorkerAnswer {
  readonly taskId: string | undefined;
  readonly ticketId: string | undefined;
  readonly attempt: number | undefined;
  readonly result: Pick<Input<"complete">, "output" | "logs" | "metrics">;
  readonly failure: Pick<Input<"fail">, "error" | "retry">;
  readonly note: string | undefined;
}

const ERROR_CHARACTERS = 8000;
const NOTE_CHARACTERS = 1024;

const textIn = (value: unknown): string | undefined => (typeof value === "string" && value !== "" ? value : undefined);

/** Data that is not in the shape of a result or a failure is itself the output or the error. */
export function answerIn({ attributes, data }: CloudEvent): WorkerAnswer {
  const members: JsonObject = membersOf(data) ?? {};
  const { output, logs, metrics } = members as WorkerAnswer["result"];
  const text = textIn(stringIn(data));
  const attempt = attributes.attempt ?? members.attempt;
  const error = textIn(members.error) ?? text ?? data?.text ?? "the worker gave no reason";
  return {
    taskId: textIn(attributes.taskid) ?? textIn(members.task_id),
    ticketId: textIn(attributes.ticketid) ?? textIn(members.ticket_id),
    attempt: attempt === undefined ? undefined : Number(attempt),
    result: output === undefined ? { output: data ?? null } : { output, logs, metrics },
    failure: { error: error.slice(0, ERROR_CHARACTERS), retry: members.retry !== false },
    note: (textIn(members.note) ?? text)?.slice(0, NOTE_CHARACTERS),
  };
}

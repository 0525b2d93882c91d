import { hasEnded, type RawJson, RESERVED_SENDER, signalTopic, type TaskSignal } from "@agentbus/protocol";
import type { Errand, Notice } from "./outbox.ts";
import type { TaskRecord, WholeTask } from "./record.ts";
import { remoteNotice } from "./remote-messages.ts";

/** Events stay at this hub whatever the task's scope: only the hub that a task names learns of it. */
export function eventNotice({ tenant, topic }: TaskRecord, json: RawJson, signal: TaskSignal): Notice {
  return {
    tenant,
    header: { sender: RESERVED_SENDER, topic: signalTopic(topic, signal), scope: "private" },
    payload: `{"task":${json.text}}`,
    meta: `{"kind":"task","signal":"${signal}"}`,
  };
}

/** Who must be told of a change: those who follow the topic, the dispatcher, the operators, and another hub. */
export function errandsFor(
  before: TaskRecord | undefined,
  task: WholeTask,
  json: RawJson,
  signal: TaskSignal,
): Errand[] {
  const { record } = task;
  const event = eventNotice(record, json, signal);
  const { tenant, payload, meta } = event;
  const errands: Errand[] = [{ kind: "send", tenant, header: event.header, payload, meta }];
  if (!record.origin && (signal === "overdue" || hasEnded(record.state))) {
    const header = {
      sender: RESERVED_SENDER,
      to: record.dispatcher,
      scope: "private",
      msg_group: record.letter,
    } as const;
    errands.push({ kind: "send", tenant, header, payload, meta });
    if (record.letter) errands.push({ kind: "bury", ...event, header, detail: record.error ?? "" });
  }
  const remote = signal === "overdue" ? undefined : remoteNotice(before, task);
  if (remote) errands.push({ kind: "send", ...remote });
  return errands;
}

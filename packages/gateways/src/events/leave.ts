import { type Message, type RawJson, RESERVED_SENDER, type Task } from "@agentbus/protocol";
import { isObject, membersOf } from "../json.ts";
import { type Attributes, type CloudEvent, faultIn } from "./event.ts";

/** Only the hub writes a source that starts like this, or these attributes. */
const OWN_SOURCES = "/agentbus/";
const OWN_ATTRIBUTES = /^(specversion|type|bus(id|sender|scope|meta))$/;

export function sourceOf(hubId: string, agent: string): string {
  return `${OWN_SOURCES}${hubId}/${encodeURIComponent(agent)}`;
}

/** The task that a message reports on. Anyone can write such a payload, so only the hub's own count. */
export function taskIn({ sender, payload }: Message): Task | undefined {
  return sender === RESERVED_SENDER ? (membersOf(payload)?.task as Task | undefined) : undefined;
}

export function taskAttributes(task: Task): Attributes {
  const { task_id, ticket_id, trace_id, priority, attempt, lease_expires, claim_by } = task;
  const deadline = lease_expires ?? claim_by;
  return { subject: task_id, taskid: task_id, ticketid: ticket_id, traceid: trace_id, priority, attempt, deadline };
}

/** What a message kept of the event that it came in as. Any agent can write this, so it is checked again. */
function originalOf(meta: RawJson | undefined): { attributes: Attributes; binary: boolean } | undefined {
  if (!meta?.text.startsWith('{"cloudevent":')) return undefined;
  const { cloudevent, ...others } = JSON.parse(meta.text);
  if (!isObject(cloudevent) || Object.keys(others).length > 0) return undefined;
  const kept = Object.entries(cloudevent).filter(
    ([name, value]) => !OWN_ATTRIBUTES.test(name) && !faultIn(name, value),
  );
  const { id, source, ...rest } = Object.fromEntries(kept) as Attributes;
  const isOwnName = id !== undefined && source !== undefined && !String(source).startsWith(OWN_SOURCES);
  return { attributes: isOwnName ? { id, source, ...rest } : rest, binary: cloudevent.data_base64 === true };
}

/** A topic message, read with raw payloads, as an event. */
export function eventOf(hubId: string, message: Message, task = taskIn(message)): CloudEvent {
  const { msg_group, sender, topic = "", scope, created } = message;
  const data = message.payload as RawJson;
  const meta = message.meta as RawJson | undefined;
  const original = originalOf(meta);
  const binary = original?.binary === true && data.text.startsWith('"');
  const attributes = {
    id: msg_group,
    source: sourceOf(hubId, sender),
    type: topic,
    time: created,
    datacontenttype: binary ? undefined : "application/json",
    busid: msg_group,
    bussender: sender,
    busscope: scope,
    busmeta: original || task ? undefined : meta?.text.replace(/[\r\n\t]/g, " "),
    ...(task ? taskAttributes(task) : original?.attributes),
  };
  return { attributes, data, binary };
}

import type { AgentBus } from "@agentbus/client";
import { BusError, type Input, isTaskTopic, quote, type Task } from "@agentbus/protocol";
import { idempotencyKey } from "../idempotency-key.ts";
import { type JsonObject, membersOf, stringIn } from "../json.ts";
import { mediaType } from "./binary.ts";
import { type CloudEvent, invalid } from "./event.ts";

export type Receipt = { duplicate?: boolean } & (
  | { msg_group: string; delivered: string[]; skipped?: string[] }
  | Pick<Task, "task_id" | "ticket_id" | "state">
);

/** What an event's text never decides: who acts, and what its type, source and id already say. */
const NOT_FROM_DATA = ["agent_id", "sender", "tenant", "topic", "kind", "idempotency_key"];

/** The message for an event. Its attributes travel in `meta`, so that it can leave the bus as it came. */
export function messageOf({ attributes, data, binary }: CloudEvent): Input<"send"> {
  const { type, busscope, busid: _id, bussender: _sender, busmeta: _meta, datacontenttype, ...kept } = attributes;
  const isJson = !binary && mediaType(String(datacontenttype)) === "application/json";
  const cloudevent = { ...kept, datacontenttype: isJson ? undefined : datacontenttype, data_base64: binary };
  return { topic: type, payload: data ?? null, meta: { cloudevent }, scope: busscope as Input<"send">["scope"] };
}

function taskOf({ attributes, data, binary }: CloudEvent): Input<"dispatch"> {
  const text = binary ? undefined : stringIn(data);
  if (attributes.datacontenttype === undefined && text?.trimStart().startsWith("{")) {
    throw invalid("a task's data starts like a JSON object but is not one: mend it, or send it as text/plain");
  }
  const { instruction, objective = instruction ?? text, ...rest }: JsonObject = membersOf(data) ?? {};
  if (objective === undefined) {
    throw invalid(`an event of type ${quote(attributes.type)} is a task: give data like {"objective": "Review PR 7"}`);
  }
  if (instruction !== undefined && instruction !== objective) {
    throw invalid('a task\'s data has both "objective" and "instruction": give one, and put the rest under "context"');
  }
  const stray = NOT_FROM_DATA.find((key) => key in rest);
  if (stray) throw invalid(`a task's data cannot set ${quote(stray)}: leave it out, or put it under "context"`);
  const { type: topic, ticketid, traceid, priority, deadline: claim_by, busscope: scope } = attributes;
  const [ticket_id, trace_id] = [ticketid?.toString(), traceid?.toString()];
  // The hub checks every value, and names an unknown one.
  return { objective, topic, ticket_id, trace_id, priority, claim_by, scope, ...rest } as Input<"dispatch">;
}

/** Puts an event on the bus as the client's agent: a task if its type is a task's topic, otherwise a message. */
export async function enter(bus: AgentBus, event: CloudEvent): Promise<Receipt> {
  const { source, id, type } = event.attributes;
  const idempotency_key = idempotencyKey("event", source, id);
  try {
    if (isTaskTopic(type)) {
      const { task, duplicate } = await bus.call("dispatch", { idempotency_key, ...taskOf(event) });
      return { task_id: task.task_id, ticket_id: task.ticket_id, state: task.state, duplicate };
    }
    const { msg_group, delivered, skipped, duplicate } = await bus.send({ idempotency_key, ...messageOf(event) });
    return { msg_group, delivered, skipped, duplicate };
  } catch (error) {
    if (!(error instanceof BusError) || error.code !== "conflict") throw error;
    throw new BusError(
      "conflict",
      `the source ${quote(source)} already used the id ${quote(id)} for a different event: give each event its own id`,
    );
  }
}

import { Part, type SendMessageRequest } from "@a2a-js/sdk";
import { RequestMalformedError } from "@a2a-js/sdk/errors";
import type { Input, RawJson } from "@agentbus/protocol";
import { idempotencyKey } from "../idempotency-key.ts";
import { membersOf, whole } from "../json.ts";

/** The parameters of `dispatch` that metadata may set. Clients keep much else there, which is passed over. */
const SETTINGS = [
  "topic",
  "kind",
  "priority",
  "constraints",
  "trace_id",
  "parent",
  "claim_by",
  "max_attempts",
  "scope",
  "hub",
];
const WITHOUT_TEXT = "Act on the attached context and artifacts.";

/** Text is the objective, data is the context, and files are the artifacts. */
export function dispatchOf({ message, metadata }: SendMessageRequest): Input<"dispatch"> {
  if (!message?.messageId) throw new RequestMalformedError('"message.messageId" is missing: give each message its own');
  if (message.parts.length === 0) throw new RequestMalformedError('"message.parts" is empty: add a text part');
  const [texts, data, files]: [string[], RawJson[], unknown[]] = [[], [], []];
  for (const [index, part] of message.parts.entries()) {
    const { content } = part;
    if (!content) throw new RequestMalformedError(`part ${index} has no content: give it text, data, url or raw`);
    if (part.metadata) whole(part.metadata as RawJson);
    if (content.$case === "text") texts.push(content.value);
    else if (content.$case === "data") data.push(whole(content.value));
    else files.push(Part.toJSON(part));
  }
  const given = { ...membersOf(message.metadata), ...membersOf(metadata) };
  return {
    objective: texts.length > 0 ? texts.join("\n\n") : WITHOUT_TEXT,
    context: data.length > 1 ? data : data[0],
    artifacts: files.length > 0 ? files : undefined,
    ticket_id: message.contextId || undefined,
    idempotency_key: idempotencyKey("a2a", message.messageId),
    ...Object.fromEntries(SETTINGS.map((name) => [name, given[name]])),
  };
}

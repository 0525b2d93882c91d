import { type Message, stringify } from "@agentbus/protocol";
import { jsonLine, safeText } from "./output.ts";

function localTime(time: string): string {
  const date = new Date(time);
  date.setUTCMinutes(date.getUTCMinutes() - date.getTimezoneOffset());
  return date.toISOString().slice(0, 19).replace("T", " ");
}

/** A text payload as its lines, and any other as one line of JSON. */
export function payloadLines(payload: unknown): string[] {
  const json = stringify(payload);
  if (!json.startsWith('"')) return [jsonLine(payload)];
  const text: string = JSON.parse(json);
  return text
    .replace(/\r?\n$/, "")
    .split(/\r?\n/)
    .map((line) => line.split("\t").map(safeText).join("\t"));
}

/** A heading and the payload. Only headings start at the margin, so a payload cannot pass for another message. */
export function readableMessage(message: Message): string {
  const { created, sender, to, topic, msg_group, reply_to, replayed, meta, payload } = message;
  const marks = [reply_to && `reply to ${reply_to}`, replayed && "replayed", meta && `meta ${jsonLine(meta)}`];
  const heading = [localTime(created), `${sender} → ${to ?? `topic ${topic}`}`, msg_group, ...marks.filter(Boolean)];
  return [safeText(heading.join("  ")), ...payloadLines(payload)].join("\n  ");
}

/** Under `--json`, a line for each message. */
export function messagesText({ json }: { json?: boolean }, messages: readonly Message[]): string {
  return messages.map(json ? jsonLine : readableMessage).join("\n");
}

import { BusError, type Limits, type Parsed, RawJson } from "@agentbus/protocol";
import { checkJson } from "../mail/stored-message.ts";

/** Joins users' values into one object's text, within the limits of a payload. Null stands for a value left out. */
function objectText(
  name: string,
  first: [string, RawJson],
  rest: Record<string, RawJson | undefined>,
  limits: Limits,
): string {
  let text = `{"${first[0]}":${first[1].text}`;
  let { depth } = first[1];
  for (const [key, value] of Object.entries(rest)) {
    if (!value || value.text === "null") continue;
    text += `,"${key}":${value.text}`;
    depth = Math.max(depth, value.depth);
  }
  text += "}";
  checkJson(name, new RawJson(text, depth), "payload_bytes", limits);
  return text;
}

export function bodyText({ objective, context, constraints, artifacts }: Parsed<"dispatch">, limits: Limits): string {
  const instruction = new RawJson(JSON.stringify(objective));
  return objectText(
    "the task with its context",
    ["instruction", instruction],
    { context, constraints, artifacts },
    limits,
  );
}

export function resultText(
  { output, logs, metrics }: Pick<Parsed<"complete">, "output" | "logs" | "metrics">,
  limits: Limits,
): string {
  if (metrics && metrics.text !== "null" && !metrics.text.startsWith("{")) {
    throw new BusError("invalid_request", `"metrics" must be a JSON object, such as {"tokens": 1200}`);
  }
  const lines = logs === undefined ? undefined : new RawJson(JSON.stringify(logs));
  return objectText("the result", ["output", output], { logs: lines, metrics }, limits);
}

import { parseEnvelope } from "@agentbus/protocol";

/** A JSON-RPC message, or a batch of them. A tool call's payload stays text, so that its 64-bit integers stay whole. */
export function parseMessage(text: string): unknown {
  const parsed = parseEnvelope(text);
  const isToolCall = (message: unknown): boolean => (message as { method?: unknown } | null)?.method === "tools/call";
  return [parsed].flat().some(isToolCall) ? parsed : JSON.parse(text);
}

import { BusError, type Limits } from "@agentbus/protocol";

/** One action as it comes over REST or the stream: its name, the id that the stream answers by, and its parameters. */
export interface WireCall {
  readonly action: unknown;
  readonly call: unknown;
  readonly input: object;
}

export function wireCall(item: unknown): WireCall {
  if (typeof item !== "object" || item === null || Array.isArray(item)) {
    // It has no action, and is refused for that.
    return { action: undefined, call: undefined, input: {} };
  }
  const { action, call, ...input } = item as Record<string, unknown>;
  return { action, call, input };
}

export function wireBatch(items: readonly unknown[], { batch }: Limits): WireCall[] {
  if (items.length <= batch) return items.map(wireCall);
  throw new BusError("too_large", `the batch has ${items.length} actions and the limit is ${batch}: split it`);
}

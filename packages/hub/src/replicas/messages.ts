import type { Caller } from "@agentbus/core";
import {
  type ErrorBody,
  type FeedItem,
  MAX_NESTING,
  parseKeepingRaw,
  RawJson,
  type Reply,
  stringify,
} from "@agentbus/protocol";

/** What a follower says to the holder. A `caller` that is left out is the last one given. */
export type Request =
  | { verb: "call"; id: number; action: unknown; caller?: Caller; cancellable?: true }
  | { verb: "listen"; id: number; caller?: Caller }
  /** Asks for a feed's next batch. A slow listener so fills the core's own buffer, which counts what it drops. */
  | { verb: "next"; id: number; feed: number }
  | { verb: "authenticate"; id: number; authorization?: string }
  | { verb: "owner"; id: number; token: string }
  | { verb: "ready"; id: number }
  | { verb: "cancel"; id: number }
  /** The answer to `leaving`: no more calls will come. */
  | { verb: "quiet" }
  /** The answer to `cut-off` of a follower that does reach the broker. */
  | { verb: "relieve" };

export interface Answer {
  id: number;
  value?: unknown;
  error?: ErrorBody;
}

/**
 * What the holder says unasked: that it is about to stop, that a token, which may be the follower's owner token, is
 * revoked, or that it cannot reach the broker.
 */
export type Notice = "leaving" | "revoked" | "cut-off";

export type FromHolder = Answer | Notice;

/** Two values that the parser gives would be written as `null`, and so slip past the checks that refuse them. */
function faithful(value: unknown): unknown {
  if (typeof value === "number") return Number.isFinite(value) ? value : new RawJson(value > 0 ? "1e999" : "-1e999");
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof RawJson) {
    return value.depth > MAX_NESTING ? new RawJson("[".repeat(value.depth) + "]".repeat(value.depth)) : value;
  }
  let copy: Record<string, unknown> | undefined;
  for (const key in value) {
    const member = (value as Record<string, unknown>)[key];
    const kept = faithful(member);
    if (kept === member) continue;
    copy ??= (Array.isArray(value) ? [...value] : { ...value }) as Record<string, unknown>;
    copy[key] = kept;
  }
  return copy ?? value;
}

/** The text that parses to this input again. */
export const inputText = (input: object): string => stringify(faithful(input));

/** A reply's members that are JSON text already, such as its messages, travel beside it as they are. */
export function packReply(reply: Reply): { value: string[]; texts: string[] } {
  const rest: Record<string, unknown> = { ...reply };
  const [keys, texts]: [string[], string[]] = [[], []];
  for (const key in rest) {
    const member = rest[key];
    if (!(member instanceof RawJson)) continue;
    keys.push(key);
    texts.push(member.text);
    rest[key] = null;
  }
  texts.push(stringify(rest));
  return { value: keys, texts };
}

export function unpackReply(keys: readonly string[], texts: readonly string[]): Reply {
  const reply = parseKeepingRaw(texts[keys.length] as string) as Record<string, unknown>;
  for (const [index, key] of keys.entries()) reply[key] = new RawJson(texts[index] as string);
  return reply as Reply;
}

/** For each item the count that was dropped, or 0 for a message. */
export function packBatch(items: readonly FeedItem<RawJson>[]): { value: number[]; texts: string[] } {
  return {
    value: items.map((item) => ("dropped" in item ? item.dropped : 0)),
    texts: items.map((item) => ("message" in item ? item.message.text : "")),
  };
}

export function unpackBatch(counts: readonly number[], texts: readonly string[]): FeedItem<RawJson>[] {
  return counts.map((dropped, index) => (dropped > 0 ? { dropped } : { message: new RawJson(texts[index] as string) }));
}

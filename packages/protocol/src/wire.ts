import { SECOND } from "./clock.ts";
import type { Failure } from "./errors.ts";

export const PATHS = {
  bus: "/graph/bus",
  stream: "/graph/bus/stream",
  mcp: "/mcp",
  events: "/events",
  a2a: "/a2a",
  console: "/console",
  consoleSignIn: "/console/sign-in",
  agentCard: "/.well-known/agent-card.json",
} as const;

/** The header in which a hub tells a new stream how large a frame may be, as `BYTES,ACTIONS`. */
export const FRAME_LIMITS_HEADER = "agentbus-frame-limits";

/** A browser cannot set headers on a WebSocket, so it offers this subprotocol, and `bearer.TOKEN` beside it. */
export const STREAM_PROTOCOL = "agentbus";

export type Reply<Output = object> = ({ ok: true } & Output) | Failure;

/** One item of the live feed: a message, or the count of those that a slow listener lost. */
export type FeedItem<Message> = { message: Message } | { dropped: number };

/** How long clients wait in one call. Proxies commonly end a connection that is silent for a minute. */
export const LONG_POLL_MS = 55 * SECOND;

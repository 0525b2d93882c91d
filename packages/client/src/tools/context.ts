import type { Message, Role } from "@agentbus/protocol";
import type { AgentBus } from "../agent-bus.ts";
import type { Batches } from "./batches.ts";

export type ToolArguments = Record<string, unknown>;

export interface ToolResult {
  /** A JSON object, for the model to read. */
  text: string;
  isError: boolean;
}

/** Follows how many agents have passed a conversation on since a person last spoke. */
export interface Chain {
  /** The `meta` to send with a message, and a warning if the chain has grown too long to wake its recipient. */
  mark(meta: unknown): { meta: unknown; warning?: string };
  read(messages: readonly Message[]): void;
}

/** Who the tools act as, and what is kept for them between calls. */
export interface ToolContext {
  readonly bus: AgentBus;
  /** The name that calls act as by default. */
  readonly agent: string;
  readonly roles: readonly Role[];
  /** Whom calls may act as: anyone that the token allows, or in its own tenant `agent` and the names under it, or `agent`. */
  readonly reach: "token" | "family" | "self";
  readonly maxResultBytes: number;
  /** Without it, the model passes cursors itself. */
  readonly batches?: Batches;
  readonly chain?: Chain;
}

export interface CallContext {
  readonly signal?: AbortSignal;
  /** The host's id of this call, by which it may later say that it never took the result. */
  readonly id?: string | number;
  /** An MCP request's `_meta`, in which some hosts name the conversation. */
  readonly meta?: Record<string, unknown>;
}

/** One call of a tool. */
export interface ToolCall extends ToolContext, CallContext {
  /** The name that this call acts as. */
  readonly actor: string;
}

/** The smallest of the hosts' own limits on a tool result. */
export const DEFAULT_RESULT_BYTES = 10_000;
export const LEAST_RESULT_BYTES = 3000;

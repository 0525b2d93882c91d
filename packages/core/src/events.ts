import type { EventEmitter } from "node:events";
import type { DeadLetterReason } from "@agentbus/protocol";
import type { GateRequest } from "./policy/rules.ts";

/** What the core tells those who watch it. No event holds a payload. */
export interface CoreEventMap {
  denied: [request: GateRequest];
  dead_letter: [letter: { tenant: string; id: string; reason: DeadLetterReason; recipient: string }];
  dead_letters_removed: [removal: { tenant: string; by: string; how: "redrive" | "discard" | "age"; count: number }];
  /** Work that no caller waits for has failed, or a call has failed in a way that its caller cannot mend. */
  fault: [fault: { during: string; error: unknown }];
}

export type CoreEvents = EventEmitter<CoreEventMap>;

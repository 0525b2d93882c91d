import type { EventEmitter } from "node:events";
import type { DeadLetterReason, ErrorBody } from "@agentbus/protocol";
import type { Tally } from "./mail/tally.ts";
import type { GateRequest } from "./policy/rules.ts";
import type { TaskEvent } from "./tasks/board.ts";

/** What the core tells those who watch it. No event holds a payload. */
export interface CoreEventMap {
  /** One batch of messages has been stored or refused, `ms` after its first came in. */
  intake: [tenants: Tally, ms: number];
  acknowledged: [tenant: string, count: number];
  /** A call has been answered with an error. */
  refused: [call: { tenant: string; by: string; action: string; error: ErrorBody }];
  denied: [request: GateRequest];
  dead_letter: [letter: { tenant: string; id: string; reason: DeadLetterReason; recipient: string }];
  dead_letters_removed: [removal: { tenant: string; by: string; how: "redrive" | "discard" | "age"; count: number }];
  task: [change: TaskEvent];
  tasks_removed: [removal: { tenant: string; by: string; how: "age"; count: number }];
  /** Work that no caller waits for has failed, or a call has failed in a way that its caller cannot mend. */
  fault: [fault: { during: string; error: unknown }];
}

export type CoreEvents = EventEmitter<CoreEventMap>;

import { type Clock, DAY, HOUR, type Limits, SECOND } from "@agentbus/protocol";
import type { Storage } from "@agentbus/storage";
import type { CoreEvents } from "./events.ts";
import type { Policy } from "./policy/policy.ts";

/** How long things last, in milliseconds. */
export const DEFAULT_RETENTION = {
  presence: 90 * SECOND,
  journal: 24 * HOUR,
  unread: 30 * DAY,
  dead_letters: 30 * DAY,
  tasks: 30 * DAY,
  agents: 90 * DAY,
};

export type Retention = typeof DEFAULT_RETENTION;

/** What every part of the core is built with. */
export interface Context {
  readonly hubId: string;
  readonly storage: Storage;
  readonly clock: Clock;
  readonly limits: Limits;
  readonly retention: Retention;
  /** The zones that tasks may have beside the five of every hub. */
  readonly zones: readonly string[];
  readonly policy: Policy;
  readonly events: CoreEvents;
}

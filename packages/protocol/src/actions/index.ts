import type { z } from "zod";
import type { deadLetter, deadLetterReason } from "./dead-letters.ts";
import type { identityFields } from "./define.ts";
import type { scope } from "./fields.ts";
import type { listenInput, message } from "./mail.ts";
import type { agent, durability } from "./presence.ts";
import type { ACTIONS, SERVED_ACTIONS } from "./table.ts";
import type { task, taskActions } from "./tasks.ts";
import type { tokenInfo } from "./tokens.ts";

export { deadLetterReason } from "./dead-letters.ts";
export { type Action, identityFields } from "./define.ts";
export { explainIssues } from "./explain.ts";
export * as fields from "./fields.ts";
export {
  hubActions,
  type LinkStatus,
  MAX_HOPS,
  MAX_HUB_KEYS,
  MAX_RELAYED,
  type PeerSettings,
  peerActions,
  peerSettings,
  type RelayedMessage,
  type RelayResult,
  type RosterNews,
  relayedMessage,
  type SharedAgent,
} from "./hubs.ts";
export { listenInput, message } from "./mail.ts";
export type { AuditEntry, Finding } from "./operations.ts";
export { ACTION_GROUPS, ACTIONS, SERVED_ACTIONS } from "./table.ts";

export type ActionName = keyof typeof ACTIONS;
export type ServedAction = keyof typeof SERVED_ACTIONS;

/** An action's parameters as a caller writes them. */
export type Input<Name extends ActionName> = z.input<(typeof ACTIONS)[Name]["input"]>;

/** An action's parameters once checked: names canonical, users' JSON as text. */
export type Parsed<Name extends ServedAction> = z.output<(typeof SERVED_ACTIONS)[Name]["input"]>;

export type Output<Name extends ServedAction> = z.output<(typeof SERVED_ACTIONS)[Name]["output"]>;

/** The actions that are safe to repeat only with an idempotency key. */
export type KeyedAction = {
  [Name in ActionName]: "idempotency_key" extends keyof Input<Name> ? Name : never;
}[ActionName];

export type Identity = z.input<z.ZodObject<typeof identityFields>>;
export type ListenInput = z.input<typeof listenInput>;
export type Agent = z.output<typeof agent>;
export type DeadLetter = z.output<typeof deadLetter>;
export type DeadLetterReason = z.output<typeof deadLetterReason>;
export type Durability = z.output<typeof durability>;
export type Message = z.output<typeof message>;
export type Scope = z.output<typeof scope>;
export type Task = z.output<typeof task>;
export type TaskAction = keyof typeof taskActions;
export type TokenInfo = z.output<typeof tokenInfo>;

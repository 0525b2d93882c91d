import { deadLetterActions } from "./dead-letters.ts";
import { hubActions, peerActions } from "./hubs.ts";
import { lockActions } from "./locks.ts";
import { mailActions } from "./mail.ts";
import { operationActions } from "./operations.ts";
import { presenceActions } from "./presence.ts";
import { taskActions } from "./tasks.ts";
import { tokenActions } from "./tokens.ts";

/** Every action, by the heading that the reference gives it. */
export const ACTION_GROUPS = {
  Agents: presenceActions,
  Messages: mailActions,
  Tasks: taskActions,
  Locks: lockActions,
  "Dead letters": deadLetterActions,
  Operations: operationActions,
  Tokens: tokenActions,
  Hubs: hubActions,
};

/** The one action table. REST, the stream, MCP, the SDK's types, OpenAPI and the reference all come from it. */
export const ACTIONS = {
  ...presenceActions,
  ...mailActions,
  ...taskActions,
  ...lockActions,
  ...deadLetterActions,
  ...operationActions,
  ...tokenActions,
  ...hubActions,
};

/** Everything that a hub answers: the table, and what only linked hubs call and no client is offered. */
export const SERVED_ACTIONS = { ...ACTIONS, ...peerActions };

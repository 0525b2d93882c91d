import { type Mailbox, mailbox } from "@agentbus/storage";
import type { AgentKey } from "../agents/roster.ts";

/** In the order in which they are read, so that a topic flood cannot bury a direct message. */
export const INBOX_KINDS = ["direct", "topic"] as const;

export type Inbox = Record<(typeof INBOX_KINDS)[number], Mailbox>;

/** An agent's two mailboxes. */
export function inboxOf({ tenant, agent }: AgentKey): Inbox {
  return { direct: mailbox(tenant, "direct", agent), topic: mailbox(tenant, "topic", agent) };
}

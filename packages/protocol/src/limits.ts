import { GIB, KIB, MIB } from "./units.ts";

/** The limits that a hub applies unless its config says otherwise. */
export const DEFAULT_LIMITS = {
  payload_bytes: 512 * KIB,
  meta_bytes: 16 * KIB,
  nesting: 64,
  request_bytes: 8 * MIB,
  batch: 1000,
  mailbox_messages: 100_000,
  receive_messages: 500,
  receive_bytes: 4 * MIB,
  wait_ms: 60_000,
  tenant_bytes_per_day: 64 * GIB,
  tenant_agents: 100_000,
  tenant_mailboxes: 200_000,
  tenant_subscriptions: 200_000,
  tenant_tasks: 1_000_000,
  disk_reserve_bytes: 256 * MIB,
};

export type Limits = typeof DEFAULT_LIMITS;

/** The least that `nesting` can be set to. */
export const MIN_NESTING = 4;

/** The most that `nesting` can be set to. Deeper JSON is measured but never parsed. */
export const MAX_NESTING = 1000;

/** The most that one `receive` can be set to give, and so how far from a mailbox's head a cursor can point. */
export const MAX_RECEIVE = { messages: 2000, bytes: 64 * MIB };

/** The most keys and list items in an MCP, A2A or CloudEvents request, apart from those in users' own JSON. */
export const MAX_ENVELOPE_ITEMS = 50_000;

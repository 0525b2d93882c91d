import { z } from "zod";
import { MINUTE } from "../clock.ts";
import { quote } from "../errors.ts";
import { DEFAULT_TENANT, hubId } from "../names.ts";
import { action } from "./define.ts";
import {
  address,
  checkedString,
  count,
  duration,
  json,
  label,
  messageId,
  name,
  pageSize,
  pattern,
  scope,
  tenant,
  time,
  topic,
  waitMs,
} from "./fields.ts";
import { presence } from "./presence.ts";

/** The most links that one message crosses. */
export const MAX_HOPS = 8;

/** The most messages in one batch between hubs. */
export const MAX_RELAYED = 1000;

/** The most keys that a hub signs with, or that are pinned for one, while it changes its key. */
export const MAX_HUB_KEYS = 4;

const hub = checkedString((text) => hubId(text.trim().toLowerCase()));

const publicKey = checkedString((text) => {
  const key = text.trim().replace(/=$/, "");
  if (/^[\w-]{43}$/.test(key)) return key;
  // The value is left out, in case it is a private key.
  throw new Error("that is not an Ed25519 public key in base64url: copy what `agentbus hub key` prints at that hub");
});

const peerUrl = checkedString((text) => {
  const url = /^https?:\/\//i.test(text.trim()) && URL.canParse(text) ? new URL(text) : undefined;
  if (url?.username || url?.password) throw new Error("a peer is trusted by its key: take the password out of its URL");
  if (url) return (url.origin + url.pathname).replace(/\/$/, "");
  throw new Error(`${quote(text)} is not a URL: write one like https://hub.example.org:7600`);
});

const oneOrMore = (value: unknown): unknown => (typeof value === "string" ? [value] : value);
const patterns = z.array(pattern).max(256);
const tenants = z.array(tenant).min(1).max(256);

const peerFields = {
  id: hub.describe("The peer's hub id."),
  url: peerUrl.optional().describe("Where to dial it. Leave it out for a hub that only dials out."),
  key: z
    .preprocess(oneOrMore, z.array(publicKey).min(1).max(MAX_HUB_KEYS))
    .describe("What `agentbus hub key` prints there, or a list of such keys."),
  export: patterns.optional().describe("The commons topics to send. Default all."),
  import: patterns.optional().describe("The topics to accept. Default all."),
  transit: z.boolean().optional().describe("Carry third hubs' messages, and let the peer pass this hub's on."),
  reaches: z.array(hub).max(256).optional().describe("The hubs behind this peer, on a transit link."),
  ca: z.string().max(65_536).optional().describe("The PEM certificate of a private authority that signed the peer's."),
  allow_http: z.boolean().optional().describe("Allow plain HTTP to a host that is not loopback."),
  timeout: duration
    .refine((ms) => ms <= 10 * MINUTE, "the most allowed is 10m")
    .optional()
    .describe("How long to wait for the peer's answer. Default 15s."),
};

/** One peer, as the YAML file gives it. */
export const peerSettings = z.strictObject({ ...peerFields, tenants: tenants.optional() });

export const linkStatus = z.object({
  id: z.string(),
  url: z.string().optional(),
  state: z.enum(["connecting", "up", "paused", "down"]).describe("paused: the receiving end asked for a retry."),
  backlog: count.describe("The messages in its outboxes."),
  oldest_age_ms: count.describe("How long the oldest of them has waited."),
  last_error: z.object({ message: z.string(), time }).optional(),
  last_contact: time.optional(),
  filtered: count.describe("The topic messages that the peer's filters have turned away since this hub started."),
  source: z.enum(["config", "registered"]),
  fingerprints: z.array(z.string()).describe("Of its pinned keys."),
  tenants: z.array(z.string()),
  export: z.array(z.string()),
  import: z.array(z.string()),
  transit: z.boolean(),
  reaches: z.array(z.string()),
});

const hubs = { hubs: z.array(linkStatus) };

export const hubActions = {
  register_hub: action({
    role: "operator",
    help: "Link this hub with another, which must do the same. For a link that exists, what you leave out stays as it was. All but a change of export or import needs the owner's token.",
    input: {
      ...peerFields,
      key: peerFields.key.optional().describe(`${peerFields.key.description} A new link needs it.`),
      tenants: tenants.optional().describe("Whose traffic it carries. Default yours."),
    },
    output: hubs,
  }),
  remove_hub: action({
    role: "operator",
    help: "End a link. What is left in its outboxes becomes dead letters.",
    input: { id: peerFields.id },
    output: hubs,
  }),
  list_hubs: action({
    role: "operator",
    help: "Show each link's state, backlog and last error.",
    input: {},
    output: hubs,
  }),
};

/** A message between hubs. Each is checked by itself, so that a bad one does not hold up its batch. */
export const relayedMessage = z.object({
  tenant: tenant.default(DEFAULT_TENANT),
  msg_group: messageId,
  sender: address,
  to: address.optional(),
  topic: topic.optional(),
  scope,
  created: z.iso.datetime({ offset: true }).max(40),
  reply_to: messageId.optional(),
  thread: messageId.optional(),
  quiet: z.boolean().optional(),
  replayed: z.boolean().optional(),
  federated_from: z.array(hub).min(1).max(MAX_HOPS),
  payload: json,
  meta: json.optional(),
});

const relayResult = z.object({
  msg_group: z.string(),
  status: z.enum(["applied", "duplicate", "refused", "retry"]),
  reason: z.string().optional(),
  filtered: z.boolean().optional().describe("Refused because the link is not set to carry that kind of message."),
  retry_after_ms: count.optional(),
});

const sharedAgent = z.object({
  tenant,
  agent_id: name,
  provider: label.optional(),
  host: label.optional(),
  capabilities: z.array(label).max(64),
  summary: z.string().max(1024).optional(),
  presence,
  status: label,
  load: z.number().optional(),
  last_seen: z.iso.datetime(),
});

const batch = {
  messages: z.array(z.unknown()).max(MAX_RELAYED),
  transit: z.boolean().optional().describe("false: the sending hub does not let these pass on to a third."),
};

const results = z.array(relayResult).max(MAX_RELAYED);

const rosterNews = {
  version: label.describe("Changes whenever the agents that this side shares do."),
  holds: label.optional().describe("The version of the other side's agents that this side has."),
  agents: z.array(sharedAgent).optional().describe("Left out if the other side holds this version."),
};

const proof = z.string().describe("The answering hub's JWT for the caller, which proves its key.");

/** What linked hubs call on each other. */
export const peerActions = {
  federate_in: action({
    role: "peer",
    help: "Store a batch of commons messages, in order.",
    input: batch,
    output: { results },
  }),
  federate_out: action({
    role: "peer",
    waits: true,
    help: "Collect the caller's next batch, for a hub that cannot be dialled.",
    input: {
      outbox: tenant.describe("The tenant whose messages to collect."),
      settle: z.object({ batch: label, results }).optional().describe("What became of the batch before."),
      limit: pageSize.max(MAX_RELAYED).optional(),
      wait_ms: waitMs.optional(),
    },
    output: { ...batch, batch: label.optional(), proof },
  }),
  federate_roster: action({
    role: "peer",
    help: "Exchange the agents that are registered as commons. It is also the link's heartbeat.",
    input: rosterNews,
    output: { ...rosterNews, collect: z.boolean().describe("This hub cannot dial the caller."), proof },
  }),
};

export type PeerSettings = z.output<typeof peerSettings>;
export type LinkStatus = z.output<typeof linkStatus>;
export type RelayedMessage = z.output<typeof relayedMessage>;
export type RelayResult = z.output<typeof relayResult>;
export type SharedAgent = z.output<typeof sharedAgent>;
export type RosterNews = z.output<z.ZodObject<typeof rosterNews>>;

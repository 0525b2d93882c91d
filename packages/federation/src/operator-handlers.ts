import { isDeepStrictEqual } from "node:util";
import type { Actor, Handlers, Parts } from "@agentbus/core";
import { BusError, quote, suggestion, Turns } from "@agentbus/protocol";
import type { LinkStatus, PeerSettings } from "@agentbus/protocol/actions";
import { fingerprint } from "./keys.ts";
import type { Links } from "./links.ts";
import { faultIn, type Peer, peerFrom } from "./peer.ts";
import type { Peers } from "./peers.ts";
import type { Returns } from "./returns.ts";
import { outboxOf } from "./routes.ts";

type Changes = Partial<PeerSettings> & Pick<PeerSettings, "id">;

interface OperatorParts {
  readonly core: Parts;
  readonly peers: Peers;
  readonly links: Links;
  readonly returns: Returns;
  clearOutboxes(): Promise<void>;
}

/** The tenants of a link that an operator may know of and act for. */
function ownTenants({ tenants }: Pick<Peer, "tenants">, { caller, tenant }: Actor): string[] {
  return tenants.filter((each) => caller.owner || each === tenant);
}

function requireChangeable(peer: Peer, actor: Actor): void {
  if (ownTenants(peer, actor).length < peer.tenants.length) {
    throw new BusError(
      "forbidden",
      `a link to ${quote(peer.id)} that carries other tenants than ${quote(actor.tenant)} needs the owner's token: ask the hub's owner`,
    );
  }
  if (peer.source === "config") {
    throw new BusError("conflict", `${quote(peer.id)} is a peer in the hub's YAML file: change it there`);
  }
}

/**
 * Whoever says who a peer is, or where, has the hub dial that address and is handed the hub's token for that id, which
 * speaks for every tenant there. So a tenant's operator changes no more than the topics of a link that the owner made.
 */
function requireMaySet(peer: Peer, before: Peer | undefined, { caller }: Actor): void {
  if (caller.owner || isDeepStrictEqual(before, { ...peer, export: before?.export, import: before?.import })) return;
  throw new BusError(
    "forbidden",
    `linking ${quote(peer.id)}, or changing more than export and import, needs the owner's token: ask the hub's owner`,
  );
}

export function operatorHandlers({
  core: { context, mailboxes },
  peers,
  links,
  returns,
  clearOutboxes,
}: OperatorParts): Handlers<"register_hub" | "remove_hub" | "list_hubs"> {
  async function statusOf(peer: Peer, tenants: string[]): Promise<LinkStatus> {
    const { id, url, source, key, transit, reaches } = peer;
    const health = links.of(id).health.describe();
    const outboxes = tenants.map((tenant) => outboxOf(tenant, id));
    const backlog = outboxes.reduce((sum, outbox) => sum + mailboxes.unread(outbox), 0);
    const filtered = outboxes.reduce((sum, outbox) => sum + returns.filteredFrom(outbox), 0);
    // The list is wanted most when something is broken, so it does without the ages that a broker cannot give.
    const heads = await Promise.all(outboxes.map((outbox) => mailboxes.headTime(outbox).catch(() => undefined)));
    const now = context.clock.now();
    const oldest_age_ms = Math.max(0, ...heads.map((time) => now - (time ?? now)));
    const terms = { tenants, export: peer.export, import: peer.import, transit, reaches };
    return {
      id,
      url,
      ...health,
      backlog,
      oldest_age_ms,
      filtered,
      source,
      fingerprints: key.map(fingerprint),
      ...terms,
    };
  }

  const visibleTo = (actor: Actor): Peer[] => peers.list().filter((peer) => ownTenants(peer, actor).length > 0);

  async function list(actor: Actor): Promise<{ hubs: LinkStatus[] }> {
    const visible = visibleTo(actor).sort((left, right) => (left.id < right.id ? -1 : 1));
    return { hubs: await Promise.all(visible.map((peer) => statusOf(peer, ownTenants(peer, actor)))) };
  }

  async function register(changes: Changes, actor: Actor): Promise<void> {
    // Pinning a new key must not widen the link's filters.
    const before = peers.get(changes.id);
    if (before) requireChangeable(before, actor);
    const key = changes.key ?? before?.key;
    if (!key) {
      throw new BusError(
        "invalid_request",
        `there is no link to ${quote(changes.id)} yet: give as "key" what \`agentbus hub key\` prints at that hub`,
      );
    }
    const peer = peerFrom({ ...changes, key }, before ?? { tenants: [actor.tenant], source: "registered" });
    requireMaySet(peer, before, actor);
    if (peer.id === context.hubId) {
      throw new BusError("invalid_request", `${quote(peer.id)} is this hub's own id: name the other hub`);
    }
    const fault = faultIn(peer);
    if (fault) throw new BusError("invalid_request", fault.message);
    await peers.register(peer);
  }

  async function remove(id: string, actor: Actor): Promise<void> {
    const visible = visibleTo(actor);
    const peer = visible.find((each) => each.id === id);
    if (!peer) {
      const ids = visible.map((each) => each.id);
      const remedy = ids.length > 0 ? suggestion(id, ids) : "this hub has none";
      throw new BusError("unknown_hub", `there is no link to ${quote(id)}: ${remedy}`);
    }
    requireChangeable(peer, actor);
    await peers.remove(id);
  }

  // A change starts from the stored peer, so one that overlapped another could bring back a withdrawn key.
  const turns = new Turns();

  return {
    async register_hub({ agent_id: _, sender: _alias, tenant: _acting, ...changes }, actor) {
      await turns.take(changes.id, () => register(changes, actor));
      return list(actor);
    },

    async remove_hub({ id }, actor) {
      await turns.take(id, () => remove(id, actor));
      await clearOutboxes();
      return list(actor);
    },

    list_hubs: (_, actor) => list(actor),
  };
}

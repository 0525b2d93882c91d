import { type Header, type Mailbox, mailbox } from "@agentbus/core";
import { DAY, splitAddress } from "@agentbus/protocol";
import { MAX_HOPS } from "@agentbus/protocol/actions";
import { covers, type Peer } from "./peer.ts";

/** How long a message travels. Its markers last a day longer, so that no copy can come after they have gone. */
export const TRAVEL_MS = 7 * DAY;
export const MARKER_MS = TRAVEL_MS + DAY;

export function outboxOf(tenant: string, peerId: string): Mailbox {
  return mailbox(tenant, "outbox", peerId);
}

/** Whether the terms of a link let this message leave by it. Nothing is sent that has not passed here. */
export function carries(peer: Peer, tenant: string, { scope, topic, to = "", federated_from }: Header): boolean {
  if (scope !== "commons" || !peer.tenants.includes(tenant)) return false;
  if (federated_from && (!peer.transit || federated_from.includes(peer.id) || federated_from.length >= MAX_HOPS)) {
    return false;
  }
  if (topic !== undefined) return covers(peer.export, topic);
  const { hub } = splitAddress(to);
  return hub === peer.id || (hub !== undefined && peer.reaches.includes(hub));
}

/** The outboxes that a message goes to. A direct message takes one link: its hub's own, or the first that reaches it. */
export function outboxesFor(peers: readonly Peer[], tenant: string, header: Header): Mailbox[] {
  const willing = peers.filter((peer) => carries(peer, tenant, header));
  if (header.to === undefined) return willing.map(({ id }) => outboxOf(tenant, id));
  const { hub } = splitAddress(header.to);
  const chosen = willing.find(({ id }) => id === hub) ?? willing[0];
  return chosen ? [outboxOf(tenant, chosen.id)] : [];
}

import type { Header } from "@agentbus/core";
import { DAY, quote, type RawJson, splitAddress } from "@agentbus/protocol";
import { explainIssues, type RelayedMessage, type RelayResult, relayedMessage } from "@agentbus/protocol/actions";
import { z } from "zod";
import { covers, type Peer } from "./peer.ts";
import { TRAVEL_MS } from "./routes.ts";

/** A peer's message that has passed the checks of its link, as this hub would store it. */
export interface Arrival {
  readonly tenant: string;
  readonly origin: string;
  readonly header: Header;
  readonly payload: RawJson;
  readonly meta?: RawJson;
}

/** Who is receiving from whom, and when. */
export interface Crossing {
  readonly hubId: string;
  readonly peer: Peer;
  readonly now: number;
}

const compiled = z.compile(relayedMessage);

/** What no honest hub sends, or what has travelled too far. */
function faultOf(message: RelayedMessage, { hubId, peer, now }: Crossing): string | undefined {
  const { scope, sender, to, topic, federated_from: path, created, replayed } = message;
  if (scope !== "commons") return "only commons messages cross a link";
  if ((to === undefined) === (topic === undefined)) return 'a message has either "to" or "topic"';
  if (path.at(-1) !== peer.id) return `federated_from must end at the caller, ${quote(peer.id)}`;
  if (path.includes(hubId)) return `it has already passed ${quote(hubId)}`;
  if (new Set(path).size < path.length) return "federated_from names a hub twice";
  if (splitAddress(sender).hub !== path[0])
    return `its sender ${quote(sender)} is not at its origin, ${quote(path[0])}`;
  // An operator's redrive is let through at any age.
  if (!replayed && now - Date.parse(created) > TRAVEL_MS) return `it is over ${TRAVEL_MS / DAY} days old`;
  return undefined;
}

/** The term of the link that keeps a message out. */
function filterOf({ tenant, topic, federated_from }: RelayedMessage, { hubId, peer }: Crossing): string | undefined {
  if (!peer.tenants.includes(tenant)) return `${hubId} does not link the tenant ${quote(tenant)} with ${peer.id}`;
  if (federated_from.length > 1 && !peer.transit) {
    return `${hubId} takes only the messages of ${peer.id}'s own agents: the link is not transit there`;
  }
  if (topic !== undefined && !covers(peer.import, topic)) {
    return `${hubId} does not import ${quote(topic)}: widen import there, or narrow export at ${peer.id}`;
  }
  return undefined;
}

/** Checks one item of a peer's batch, and gives its refusal if it fails. */
export function checkArrival(item: unknown, crossing: Crossing): Arrival | RelayResult {
  const parsed = compiled.safeParse(item);
  if (!parsed.success) {
    const id = (item as { msg_group?: unknown } | null)?.msg_group;
    const reason = explainIssues(relayedMessage, item, parsed.error, "field").message;
    return { msg_group: typeof id === "string" ? id.slice(0, 64) : "", status: "refused", reason };
  }
  const message = parsed.data;
  const { tenant, msg_group, sender, topic, scope, created, reply_to, thread, quiet, replayed, federated_from } =
    message;
  const fault = faultOf(message, crossing);
  const reason = fault ?? filterOf(message, crossing);
  if (reason !== undefined) {
    return { msg_group, status: "refused", reason, filtered: (!fault && topic !== undefined) || undefined };
  }
  const recipient = message.to === undefined ? undefined : splitAddress(message.to);
  const to = recipient?.hub === crossing.hubId ? recipient.name : message.to;
  const header = { msg_group, sender, to, topic, scope, created, reply_to, thread, quiet, replayed, federated_from };
  return { tenant, origin: federated_from[0] as string, header, payload: message.payload, meta: message.meta };
}

import type { Handlers, Parts } from "@agentbus/core";
import { BusError, quote } from "@agentbus/protocol";
import type { hubActions, peerActions } from "@agentbus/protocol/actions";
import { Inbound } from "./inbound.ts";
import type { LinkParts } from "./link.ts";
import { Links } from "./links.ts";
import { operatorHandlers } from "./operator-handlers.ts";
import { Outbox } from "./outbox.ts";
import type { Peers } from "./peers.ts";
import { Returns } from "./returns.ts";
import { outboxesFor, outboxOf } from "./routes.ts";

export interface FederationOptions extends Pick<LinkParts, "trust" | "onState" | "isolated"> {
  readonly peers: Peers;
}

export interface Federation {
  readonly handlers: Handlers<keyof typeof hubActions | keyof typeof peerActions>;
  stop(): Promise<void>;
}

function peerHandlers({ trust, inbound }: LinkParts, peers: Peers, links: Links): Handlers<keyof typeof peerActions> {
  return {
    async federate_in(batch, { caller }) {
      return { results: await inbound.receive(peers.calling(caller), batch) };
    },
    async federate_out(request, { caller }, signal) {
      const batch = await links.of(peers.calling(caller).id).handOver(request, signal);
      // The key may have been withdrawn during the wait.
      const { id, transit } = peers.calling(caller);
      return { ...batch, transit, proof: await trust.tokenFor(id) };
    },
    async federate_roster(news, { caller }) {
      const { id, url } = peers.calling(caller);
      return { ...links.of(id).exchangeRosters(news), collect: url === undefined, proof: await trust.tokenFor(id) };
    },
  };
}

/** Routes commons messages to the links' outboxes, and starts the links. */
export function startFederation(core: Parts, { peers, trust, onState, isolated }: FederationOptions): Federation {
  const { context, intake, redrive, reaper, deliveries } = core;
  const returns = new Returns(core);
  const outbox = (tenant: string, id: string): Outbox => new Outbox(core, peers, returns, outboxOf(tenant, id));
  const parts = { core, trust, onState, isolated, outbox, inbound: new Inbound(core, peers) };

  // A peer's message comes with its onward links, which depend on the link that it came by.
  intake.addRouter((tenant, header) => {
    return header.scope !== "commons" || header.federated_from ? [] : outboxesFor(peers.list(), tenant, header);
  });

  for (const reason of ["peer_refused", "link_expired"] as const) {
    redrive.setRedriver(reason, (letter, content, delivery) => {
      const { tenant, name } = letter.mailbox;
      if (peers.get(name)?.tenants.includes(tenant)) return redrive.toMailbox(letter, content, delivery);
      throw new BusError("unknown_hub", `there is no link to ${quote(name)}: add it again, or discard the letter`);
    });
  }

  /** A link that is down, or gone, does not look at its outboxes by itself. */
  async function clearOutboxes(): Promise<void> {
    for (const mailbox of [...context.storage.log.mailboxes()].filter(({ kind }) => kind === "outbox")) {
      const { tenant, name } = mailbox;
      await outbox(tenant, name).clearEnded();
      if (!peers.get(name)?.tenants.includes(tenant) && deliveries.isIdle(mailbox)) await deliveries.drop(mailbox);
    }
  }
  reaper.add("expiring outboxes", clearOutboxes);

  const links = new Links(parts, peers);
  return {
    handlers: {
      ...operatorHandlers({ core, peers, links, returns, clearOutboxes }),
      ...peerHandlers(parts, peers, links),
    },
    stop: () => links.stop(),
  };
}

import type { Handlers } from "@agentbus/core";
import type { LinkStatus } from "@agentbus/protocol/actions";
import type { Backlog } from "../backlog.ts";
import type { Sources } from "../sources.ts";
import { checkLink, checkPeer } from "./links.ts";
import { checkDeadLetters, checkMailboxes } from "./mail.ts";
import { checkBackend, checkDisk, checkLogFiles, checkState } from "./storage.ts";

/** The checks that only the running core can make. */
export function diagnoseHandler({ parts, peers, links, isolated }: Sources, backlog: Backlog): Handlers<"diagnose"> {
  const { context } = parts;
  return {
    async diagnose(_, actor, signal) {
      const { hubs } = await links.list_hubs({}, actor, signal);
      const linkChecks = (hubs as LinkStatus[]).flatMap((status) => {
        const peer = peers.get(status.id);
        if (!peer) return [];
        return isolated ? checkPeer(peer, context.clock) : checkLink(peer, status, context.clock);
      });
      const findings = await Promise.all([
        checkDisk(context.storage.freeBytes(), context.limits.disk_reserve_bytes),
        checkLogFiles(context),
        checkBackend(context),
        checkState(context),
        ...linkChecks,
        checkMailboxes(parts, backlog, actor.tenant),
        checkDeadLetters(parts, actor.tenant),
      ]);
      return { findings: findings.flat() };
    },
  };
}

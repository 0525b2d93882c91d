import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";

export function statsHandler({ context, mailboxes, deadLetters, counters }: Parts): Handlers<"stats"> {
  return {
    async stats({ limit }, { tenant }) {
      const holding = [...context.storage.log.mailboxes()]
        .filter((mailbox) => mailbox.tenant === tenant && mailbox.kind !== "dead")
        .map((mailbox) => ({ mailbox, depth: mailboxes.unread(mailbox) }))
        .filter(({ depth }) => depth > 0)
        .sort((left, right) => right.depth - left.depth);
      const listed = [];
      for (const { mailbox, depth } of holding.slice(0, limit)) {
        const headTime = await mailboxes.headTime(mailbox);
        const age = headTime === undefined ? 0 : Math.max(0, context.clock.now() - headTime);
        listed.push({ name: mailbox.name, kind: mailbox.kind, depth, oldest_age_ms: age });
      }
      const unread = holding.reduce((sum, { depth }) => sum + depth, 0);
      return {
        mailboxes: listed,
        unread,
        dead_letters: deadLetters.of(tenant).size,
        counters: counters.of(tenant),
      };
    },
  };
}

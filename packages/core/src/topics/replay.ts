import { patternCovers } from "@agentbus/protocol";
import { type LogRecord, type Mailbox, mailbox } from "@agentbus/storage";
import type { AgentKey } from "../agents/roster.ts";
import { headerOf } from "../mail/stored-message.ts";
import { mayRead } from "../mail/visibility.ts";
import type { Parts } from "../parts.ts";

function names(record: LogRecord, { key }: Mailbox): boolean {
  const isIt = (recipient: Mailbox): boolean => recipient.key === key;
  return record.mailboxes.some(isIt) || (record.settled?.some(isIt) ?? false);
}

/**
 * Gives a subscriber the messages since `from` that fit `pattern`, less those it was already given, and says how many.
 * Call it once the subscription is in force, and for one agent at a time.
 */
export async function replay(parts: Parts, subscriber: AgentKey, pattern: string, from: number): Promise<number> {
  const { context, journal, deliveries, copies, missed } = parts;
  const { tenant, agent } = subscriber;
  const target = mailbox(tenant, "topic", agent);

  // A message that was routed just before the subscription began may still be on its way to the journal.
  await deliveries.settled();

  let replayed = 0;
  for await (const page of journal.pages(tenant, from)) {
    const owed = page.flatMap((record) => {
      if (record.copy || record.kind !== "topic" || !patternCovers(pattern, record.target) || names(record, target))
        return [];
      const { msg_group, sender, scope } = headerOf(record.body);
      return sender !== agent && mayRead(context.policy, subscriber, record.target, scope) ? { msg_group, record } : [];
    });
    const given = await copies.wereGiven(
      target,
      owed.map(({ msg_group }) => msg_group),
    );
    const fresh = owed.filter((_, index) => !given[index]);
    const delivery = deliveries.begin();
    for (const { record } of fresh) {
      if (delivery.hasRoom(target)) {
        copies.add(delivery, record.body, target);
        replayed++;
      } else delivery.write(missed.add(target, 1));
    }
    await delivery.commit();
  }
  return replayed;
}

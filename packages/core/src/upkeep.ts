import { DAY, MIB, RESERVED_SENDER, timeOfId } from "@agentbus/protocol";
import type { Mailbox } from "@agentbus/storage";
import { inboxOf } from "./mail/inbox.ts";
import type { Parts } from "./parts.ts";

const PAGE = 500;

/** Old direct mail becomes dead letters, and old topic mail a count of missed messages. */
async function expire({ context, mailboxes, deadLetters, missed }: Parts, mailbox: Mailbox): Promise<void> {
  const { clock, retention, storage } = context;
  const cutoff = clock.now() - retention.unread;
  const detail = `unread for ${Math.round((retention.unread / DAY) * 100) / 100} days`;
  while (((await mailboxes.headTime(mailbox)) ?? cutoff) < cutoff) {
    const head = await mailboxes.read(mailbox, PAGE, 4 * MIB);
    const firstYoung = head.findIndex(({ time }) => time >= cutoff);
    const old = firstYoung < 0 ? head : head.slice(0, firstYoung);
    const last = old.at(-1);
    if (!last) return;
    const messages = old.filter((entry) => entry.type === "record");
    const lost = old.reduce(
      (sum, entry) => sum + (entry.type === "gap" ? entry.count : Number(mailbox.kind === "topic")),
      0,
    );
    const stateWrites = lost > 0 ? [missed.add(inboxOf({ ...mailbox, agent: mailbox.name }).topic, lost)] : [];
    if (mailbox.kind === "topic") await storage.commit({ stateWrites });
    else {
      const burials = messages.map(({ stamp, body }) => ({
        reason: "expired" as const,
        detail,
        mailbox,
        stamp,
        message: body,
      }));
      await deadLetters.bury(mailbox.tenant, burials, stateWrites);
    }
    await (await mailboxes.ack(mailbox, last.stamp)).stored;
  }
}

async function expireMail(parts: Parts): Promise<void> {
  for (const mailbox of [...parts.context.storage.log.mailboxes()]) {
    if (mailbox.kind === "dead") await parts.deadLetters.drain(mailbox.tenant);
    else if (mailbox.kind !== "outbox") await expire(parts, mailbox);
  }
}

async function purgeDeadLetters({ context, deadLetters }: Parts): Promise<void> {
  const cutoff = context.clock.now() - context.retention.dead_letters;
  for (const tenant of deadLetters.tenants()) {
    const old = [...deadLetters.of(tenant).values()].filter(({ id }) => timeOfId(id) < cutoff);
    for (let start = 0; start < old.length; start += PAGE) await deadLetters.discard(old.slice(start, start + PAGE));
    if (old.length > 0)
      context.events.emit("dead_letters_removed", { tenant, by: RESERVED_SENDER, how: "age", count: old.length });
  }
}

/** An agent that has long been silent goes with its subscriptions and topic mail, once it has no direct mail left. */
async function forgetAgents({ context, roster, subscriptions, deliveries, missed }: Parts): Promise<void> {
  const removals = roster.silentSince(context.clock.now() - context.retention.agents).flatMap((agent) => {
    const { direct, topic } = inboxOf(agent);
    if (!deliveries.isIdle(direct)) return [];
    const stateWrites = [...roster.forget(agent), ...subscriptions.forget(agent), missed.forget(topic)];
    return [context.storage.commit({ stateWrites }), deliveries.drop(topic)];
  });
  await Promise.all(removals);
}

/** Mail to a mistyped name makes a mailbox that nobody reads. It goes once that mail has. */
async function dropUnownedMailboxes({ context, roster, deliveries }: Parts): Promise<void> {
  for (const mailbox of [...context.storage.log.mailboxes()]) {
    const { tenant, kind, name } = mailbox;
    const isUnowned =
      (kind === "direct" || kind === "topic") && roster.presenceOf({ tenant, agent: name }) === "unknown";
    if (isUnowned && deliveries.isIdle(mailbox)) await deliveries.drop(mailbox);
  }
}

/** Gives the reaper the jobs that keep the core's memory and disk bounded. */
export function scheduleUpkeep(parts: Parts): void {
  const { context, reaper, roster, journal } = parts;
  reaper.add("saving presence", () => roster.save());
  reaper.add("expiring mail", () => expireMail(parts));
  reaper.add("purging dead letters", () => purgeDeadLetters(parts));
  reaper.add("saving the audit trail", () => parts.audit.save());
  reaper.add("forgetting agents", () => forgetAgents(parts));
  reaper.add("dropping mailboxes", () => dropUnownedMailboxes(parts));
  reaper.add("forgetting expired locks", () => parts.locks.forgetExpired());
  reaper.add("forgetting rates", () => context.policy.forgetRefilledRates());
  reaper.add("forgetting doubts", () => parts.doubts.forgetOld());
  reaper.add("trimming the journal", () => context.storage.log.trim(journal.start));
  reaper.add("sweeping state", () => context.storage.state.sweep());
}

import { MAX_RECEIVE, type Output, RawJson } from "@agentbus/protocol";
import type { Mailbox } from "@agentbus/storage";
import type { Actor } from "../caller.ts";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import { type Cursor, parseCursor } from "./cursor.ts";
import { INBOX_KINDS, type Inbox, inboxOf } from "./inbox.ts";
import { noSuchMessage } from "./look-up.ts";
import { type Header, headerOf } from "./stored-message.ts";

/** How many entries of a mailbox are looked at, behind the cursor. The rest are only counted. */
const EXAMINED = 1000;
const NAMED_SENDERS = 20;

type Counts = Omit<Output<"peek">, "reply">;

export function peekHandler({ mailboxes, subscriptions, journal, waiters }: Parts): Handlers<"peek"> {
  const hasWakingTopics = (actor: Actor): boolean => subscriptions.of(actor).some(({ wake }) => wake);

  /** The headers behind the entry stamped `after` (or from the head), and how many entries there are in all. */
  async function examine(mailbox: Mailbox, after: string | undefined): Promise<{ headers: Header[]; count: number }> {
    let headers: Header[] = [];
    let [seen, covered, bytes] = [0, 0, 0];
    let searching = after !== undefined;
    for await (const entry of mailboxes.scan(mailbox)) {
      seen++;
      if (entry.type === "record") {
        headers.push(headerOf(entry.body));
        bytes += entry.bytes;
      }
      if (entry.stamp === after) [headers, covered, bytes, searching] = [[], seen, 0, false];
      if (headers.length >= (searching ? MAX_RECEIVE.messages : EXAMINED) || bytes > MAX_RECEIVE.bytes) {
        return { headers, count: Math.max(headers.length, mailboxes.unread(mailbox) - covered) };
      }
    }
    return { headers, count: headers.length };
  }

  async function count(actor: Actor, cursor: Cursor, kinds: readonly (keyof Inbox)[] = INBOX_KINDS): Promise<Counts> {
    const inbox = inboxOf(actor);
    const counts = { unread: 0, direct: 0, topic: 0, waking: 0 };
    const senders = new Set<string>();
    for (const kind of kinds) {
      const { headers, count } = await examine(inbox[kind], cursor[kind]);
      counts[kind] = count;
      counts.unread += count;
      for (const { sender, topic, quiet } of headers) {
        if (senders.size < NAMED_SENDERS) senders.add(sender);
        if (!quiet && (topic === undefined || subscriptions.wakes(actor, topic))) counts.waking++;
      }
      // What was not examined is taken to wake if it can: a needless wake-up does less harm than a missed one.
      if (kind === "direct" || hasWakingTopics(actor)) counts.waking += count - headers.length;
    }
    return { ...counts, senders: [...senders] };
  }

  return {
    async peek({ wait_ms: ms = 0, after, reply_to }, actor, signal) {
      const cursor = parseCursor(actor, after);
      const { direct, topic } = inboxOf(actor);
      if (reply_to === undefined) {
        const keys = [direct.key, topic.key];
        // A topic flood wakes this wait often, so the topic mailbox is examined only if it could end it.
        const waking = (): Promise<Counts> => count(actor, cursor, hasWakingTopics(actor) ? INBOX_KINDS : ["direct"]);
        if (ms > 0) await waiters.until(waking, (counts) => counts.waking > 0, { keys, ms, signal });
        return count(actor, cursor);
      }
      const question = await journal.findHeader(actor, reply_to);
      if (!question) throw noSuchMessage(reply_to);
      const reply = await waiters.until(() => journal.findReply(actor, question), Boolean, {
        keys: [direct.key],
        ms,
        signal,
      });
      return { ...(await count(actor, cursor)), reply: reply && new RawJson(reply.body) };
    },
  };
}

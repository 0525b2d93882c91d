import { RawJson } from "@agentbus/protocol";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import { type Cursor, formatCursor, parseCursor } from "./cursor.ts";
import { INBOX_KINDS, type Inbox, inboxOf } from "./inbox.ts";
import type { Acked } from "./mailboxes.ts";
import { hasId } from "./stored-message.ts";

interface Batch {
  readonly bodies: string[];
  readonly cursor: Cursor;
  missed: number;
  more: boolean;
}

const NOTHING_TO_STORE = Promise.resolve();
const ignore = (): void => {};
const holdsNews = ({ bodies, missed }: Batch): boolean => bodies.length + missed > 0;

export function receiveHandlers({ context, mailboxes, missed, waiters }: Parts): Handlers<"receive" | "ack"> {
  const { limits } = context;

  /** The acks are in effect once this resolves. */
  async function acknowledge(inbox: Inbox, cursor: Cursor, unhurried = false): Promise<Acked> {
    const storing: Promise<void>[] = [];
    const track = (stored: Promise<void>): void => {
      // It may fail before the other mailbox has been searched, and is awaited only after that.
      stored.catch(ignore);
      storing.push(stored);
    };
    for (const kind of INBOX_KINDS) {
      const stamp = cursor[kind];
      if (stamp === undefined) continue;
      const { stored, count } = await mailboxes.ack(inbox[kind], stamp, unhurried);
      track(stored);
      if (count) context.events.emit("acknowledged", inbox[kind].tenant, count);
    }
    if (cursor.missed) track(missed.acknowledge(inbox.topic, cursor.missed));
    return { stored: storing.length > 1 ? Promise.all(storing).then(ignore) : (storing[0] ?? NOTHING_TO_STORE) };
  }

  /** The cursor that a batch would have had if it had ended with this message. */
  async function narrow(inbox: Inbox, cursor: Cursor, msgGroup: string): Promise<Cursor> {
    for (const kind of INBOX_KINDS) {
      const covered = cursor[kind] === undefined ? [] : await mailboxes.through(inbox[kind], cursor[kind]);
      const last = covered.find((entry) => entry.type === "record" && hasId(entry.body, msgGroup));
      if (last) return kind === "direct" ? { direct: last.stamp } : { direct: cursor.direct, topic: last.stamp };
    }
    return {};
  }

  async function collect(inbox: Inbox, limit: number, maxBytes: number): Promise<Batch> {
    const batch: Batch = { bodies: [], cursor: {}, missed: 0, more: false };
    let bytes = 0;
    for (const kind of INBOX_KINDS) {
      const mailbox = inbox[kind];
      const room = !batch.more && batch.bodies.length < limit && bytes < maxBytes;
      const entries = room ? await mailboxes.read(mailbox, limit - batch.bodies.length, maxBytes - bytes) : [];
      let taken = 0;
      for (const entry of entries) {
        if (entry.type === "gap") batch.missed += entry.count;
        else if (batch.bodies.length > 0 && bytes + entry.bytes > maxBytes) break;
        else {
          batch.bodies.push(entry.body);
          bytes += entry.bytes;
        }
        taken++;
      }
      const last = entries[taken - 1];
      if (last) {
        mailboxes.handOut(mailbox, last);
        batch.cursor[kind] = last.stamp;
      }
      batch.more ||= Math.max(entries.length, mailboxes.unread(mailbox)) > taken;
    }
    const run = missed.of(inbox.topic);
    if (run) {
      batch.missed += run.total - run.told;
      batch.cursor.missed = { run: run.run, total: run.total };
    }
    return batch;
  }

  return {
    async receive({ since, wait_ms: ms = 0, limit, max_bytes }, actor, signal) {
      const inbox = inboxOf(actor);
      // An ack that cannot be stored only repeats mail after a restart, which is no reason to stop a reader.
      const stored = (await acknowledge(inbox, parseCursor(actor, since), true)).stored.catch(ignore);
      const mostMessages = Math.min(limit ?? limits.receive_messages, limits.receive_messages);
      const mostBytes = Math.min(max_bytes ?? limits.receive_bytes, limits.receive_bytes);
      const batch = await waiters.until(() => collect(inbox, mostMessages, mostBytes), holdsNews, {
        keys: [inbox.direct.key, inbox.topic.key],
        ms,
        signal,
      });
      // Until now the ack could wait for the commit of the next message, which halves the syncs of a conversation.
      context.storage.log.hurry?.();
      // A reader with a backlog is back at once, and waiting out a sync for each batch would halve its pace.
      if (!batch.more) await stored;
      return {
        messages: RawJson.list(batch.bodies),
        cursor: formatCursor(actor, batch.cursor),
        more: batch.more,
        missed: batch.missed || undefined,
      };
    },
    async ack({ cursor, through }, actor) {
      const inbox = inboxOf(actor);
      const whole = parseCursor(actor, cursor);
      await (await acknowledge(inbox, through === undefined ? whole : await narrow(inbox, whole, through))).stored;
      return {};
    },
  };
}

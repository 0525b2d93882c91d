import { BusError, formatTime, KIB, type Output, quote, RawJson } from "@agentbus/protocol";
import type { Mailbox } from "@agentbus/storage";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import type { Placement } from "./copies.ts";
import { inboxOf } from "./inbox.ts";
import { hasId, headerOf, parseMessage } from "./stored-message.ts";

const PAGE_BYTES = 16 * KIB;

type Recipient = Output<"trace">["recipients"][number];

export function noSuchMessage(msgGroup: string): BusError {
  return new BusError(
    "not_found",
    `there is no message ${quote(msgGroup)} that you may see: check the id. One that has been read is kept for a day`,
  );
}

/** The UTF-8 text from `offset`, of at most `size` bytes unless its one character is longer, and where it ends. */
function pageOf(bytes: Buffer, offset: number, size: number): { page: string; end: number } {
  const isInsideCharacter = (index: number): boolean => ((bytes[index] ?? 0) & 0xc0) === 0x80;
  if (offset > bytes.length || isInsideCharacter(offset)) {
    throw new BusError("invalid_request", `"offset" is ${offset}: pass 0, or the next_offset of the page before`);
  }
  let end = Math.min(offset + Math.max(size, 4), bytes.length);
  while (isInsideCharacter(end)) end--;
  return { page: bytes.toString("utf8", offset, end), end };
}

/** The actions that name one message by its id. */
export function lookUpHandlers({
  context,
  journal,
  mailboxes,
  deadLetters,
}: Parts): Handlers<"read" | "trace" | "reject"> {
  /** A mailbox is first-in-first-out, so only entries of the same millisecond as its head need a search. */
  async function isUnread({ mailbox, stamp, time }: Placement): Promise<boolean> {
    const headTime = await mailboxes.headTime(mailbox);
    if (headTime === undefined || headTime > time || mailboxes.isAside(mailbox, stamp)) return false;
    if (headTime < time) return true;
    for await (const entry of mailboxes.scan(mailbox)) {
      if (entry.stamp === stamp || entry.time > time) return entry.stamp === stamp;
    }
    return false;
  }

  return {
    async read({ msg_group, offset = 0, max_bytes = PAGE_BYTES }, actor) {
      const found = await journal.find(actor, msg_group);
      if (!found) throw noSuchMessage(msg_group);
      const { payload, ...rest } = parseMessage(found.body);
      const bytes = Buffer.from(payload.text);
      const size = Math.min(max_bytes, context.limits.receive_bytes);
      if (offset === 0 && bytes.length <= size)
        return { message: new RawJson(found.body), payload_bytes: bytes.length };
      const { page, end } = pageOf(bytes, offset, size);
      return { message: rest, page, payload_bytes: bytes.length, next_offset: end < bytes.length ? end : undefined };
    },

    async trace({ msg_group }, actor) {
      const letters = deadLetters.about(actor.tenant, msg_group);
      const found = await journal.find(actor, msg_group);
      const body = found?.body ?? (await deadLetters.contents(letters.slice(0, 1)))[0];
      const message = body === undefined ? undefined : headerOf(body);
      if (!message || (!found && !actor.seesAll && message.sender !== actor.agent)) throw noSuchMessage(msg_group);
      if (!actor.seesAll && message.sender !== actor.agent) {
        throw new BusError(
          "forbidden",
          `only its sender ${quote(message.sender)} or an operator may trace this message`,
        );
      }
      const entry = ({ name, kind }: Mailbox, state: Recipient["state"]): Recipient => {
        return { recipient: name, kind: kind === "outbox" ? "link" : "agent", state, unread: state === "unread" };
      };
      const recipients = new Map<string, Recipient>();
      for (const placement of found?.placements ?? []) {
        const { mailbox, time } = placement;
        const unread = (await isUnread(placement)) && { ...entry(mailbox, "unread"), since: formatTime(time) };
        recipients.set(mailbox.key, unread || entry(mailbox, "acknowledged"));
      }
      for (const { mailbox, reason, detail } of letters) {
        recipients.set(mailbox.key, { ...entry(mailbox, "dead_letter"), reason: `${reason}: ${detail}` });
      }
      return { message, recipients: [...recipients.values()] };
    },

    async reject({ msg_group, reason }, actor) {
      for (const mailbox of Object.values(inboxOf(actor))) {
        const why = { reason: "rejected", detail: reason } as const;
        if (await mailboxes.setAside(mailbox, (body) => hasId(body, msg_group), why)) return {};
      }
      // A retry of a reject whose answer was lost.
      const letters = deadLetters.about(actor.tenant, msg_group);
      if (letters.some(({ mailbox, reason }) => reason === "rejected" && mailbox.name === actor.agent)) return {};
      throw new BusError(
        "not_found",
        `${quote(msg_group)} is not among the unread messages of ${quote(actor.agent)}: reject a message before you acknowledge it`,
      );
    },
  };
}

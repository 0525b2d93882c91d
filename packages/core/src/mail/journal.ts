import { RESERVED_SENDER, splitAddress, timeOfId } from "@agentbus/protocol";
import type { LogRecord, Mailbox, StateWrite } from "@agentbus/storage";
import type { Actor } from "../caller.ts";
import type { Context } from "../context.ts";
import { Slots } from "../slots.ts";
import type { Copies, Placement } from "./copies.ts";
import type { Mailboxes } from "./mailboxes.ts";
import { markerWrite, type Receipt, timeOfMarker } from "./once.ts";
import { type Header, hasId, headerOf, isMessage } from "./stored-message.ts";
import { maySee } from "./visibility.ts";

/** A message that was looked up by its id. */
export interface Found {
  readonly body: string;
  /** Where it was queued, the copies last. */
  readonly placements: Placement[];
}

const RECENT_HEADERS = 1000;
const REPLIES_CONSIDERED = 100;
/** For each tenant. A scan holds a page of messages, and one frame can ask for a thousand scans. */
const SCANS_AT_ONCE = 16;

/** The marker key of a message from another hub. Its id tells when it was sent; the marker tells when it came here. */
export function arrivalKey(tenant: string, msgGroup: string, originHub: string): string {
  return `arrived/${tenant}/${msgGroup}/${originHub}`;
}

const replyPrefix = (tenant: string, replyTo: string, to: string): string => `reply/${tenant}/${replyTo}/${to} `;

/** Finds messages again, by time or by id. */
export class Journal {
  /** A ring of the latest messages. Most replies answer one of them, and a broker's journal is slow to open. */
  readonly #recent = { tenants: [] as string[], headers: [] as Header[], count: 0 };
  readonly #scans = new Slots(SCANS_AT_ONCE);

  constructor(
    private readonly context: Context,
    private readonly mailboxes: Mailboxes,
    private readonly copies: Copies,
  ) {}

  /** The time from which the journal is whole. Backends may hold more, but all must behave alike. */
  get start(): number {
    return this.context.clock.now() - this.context.retention.journal;
  }

  /** A tenant's message records with a time in `[from, until)`. Start no other scan from inside this one. */
  async *pages(tenant: string, from: number, until = Number.POSITIVE_INFINITY): AsyncGenerator<LogRecord[]> {
    const free = await this.#scans.take(tenant);
    try {
      for await (const page of this.context.storage.log.journal(tenant, Math.max(from, this.start))) {
        yield page.filter(({ kind, time, body }) => kind !== "dead" && time < until && isMessage(body));
        if (page.some(({ time }) => time >= until)) return;
      }
    } finally {
      free();
    }
  }

  /** When this hub took the message. */
  async timeOf(tenant: string, msgGroup: string): Promise<number> {
    const [arrival] = await this.context.storage.state.scan(arrivalKey(tenant, msgGroup, ""), { limit: 1 });
    return arrival ? timeOfMarker(arrival[1]) : timeOfId(msgGroup);
  }

  /** Lets `timeOf` find a retry that was given the id of its first try. */
  lateWrite(tenant: string, receipt: Receipt): StateWrite {
    const { hubId, retention } = this.context;
    return markerWrite({ key: arrivalKey(tenant, receipt.msg_group, hubId), lastsMs: retention.unread }, receipt);
  }

  /** A message that the actor may see: from the journal, or if it is older, from the mailboxes where it is unread. */
  async find(actor: Actor, msgGroup: string): Promise<Found | undefined> {
    const { tenant, agent } = actor;
    const [time, copies] = await Promise.all([this.timeOf(tenant, msgGroup), this.copies.of(tenant, msgGroup)]);
    const original =
      time >= this.start
        ? await this.#findInJournal(tenant, msgGroup, time)
        : await this.#findUnread(tenant, msgGroup, time);
    let body = original?.body;
    for (const copy of copies) body ??= (await this.#entryIn(copy.mailbox, msgGroup, copy.time))?.body;
    if (body === undefined) return undefined;
    const placements = [...(original?.placements ?? []), ...copies];
    const isRecipient = placements.some(({ mailbox }) => mailbox.kind !== "outbox" && mailbox.name === agent);
    return isRecipient || maySee(this.context.policy, actor, headerOf(body)) ? { body, placements } : undefined;
  }

  async #findInJournal(tenant: string, msgGroup: string, time: number): Promise<Found | undefined> {
    for await (const page of this.pages(tenant, time, time + 1)) {
      const record = page.find(({ body, copy }) => !copy && hasId(body, msgGroup));
      if (!record) continue;
      const recipients = [...record.mailboxes, ...(record.settled ?? [])];
      return { body: record.body, placements: recipients.map((mailbox) => ({ mailbox, stamp: record.stamp, time })) };
    }
    return undefined;
  }

  async #findUnread(tenant: string, msgGroup: string, time: number): Promise<Found | undefined> {
    const placements: Placement[] = [];
    let body: string | undefined;
    for (const mailbox of [...this.context.storage.log.mailboxes()]) {
      const entry = mailbox.tenant === tenant && (await this.#entryIn(mailbox, msgGroup, time));
      if (!entry) continue;
      body = entry.body;
      placements.push({ mailbox, stamp: entry.stamp, time });
    }
    return body === undefined ? undefined : { body, placements };
  }

  async #entryIn(
    mailbox: Mailbox,
    msgGroup: string,
    time: number,
  ): Promise<{ body: string; stamp: string } | undefined> {
    const headTime = await this.mailboxes.headTime(mailbox);
    if (headTime === undefined || headTime > time) return undefined;
    for await (const entry of this.mailboxes.scan(mailbox)) {
      if (entry.time > time) break;
      if (entry.type === "record" && hasId(entry.body, msgGroup)) return entry;
    }
    return undefined;
  }

  noteRecent(tenant: string, header: Header): void {
    const place = this.#recent.count++ % RECENT_HEADERS;
    this.#recent.tenants[place] = tenant;
    this.#recent.headers[place] = header;
  }

  /** The header of a message that the actor may see, if it is among the latest. */
  recentHeader(actor: Actor, msgGroup: string): Header | undefined {
    const { tenants, headers, count } = this.#recent;
    for (let back = 1; back <= headers.length; back++) {
      const place = (count - back) % RECENT_HEADERS;
      const header = headers[place] as Header;
      if (header.msg_group !== msgGroup || tenants[place] !== actor.tenant) continue;
      return maySee(this.context.policy, actor, header) ? header : undefined;
    }
    return undefined;
  }

  async findHeader(actor: Actor, msgGroup: string): Promise<Header | undefined> {
    const recent = this.recentHeader(actor, msgGroup);
    if (recent) return recent;
    const found = await this.find(actor, msgGroup);
    return found && headerOf(found.body);
  }

  /** Indexes a direct reply, so that whoever asked finds it even after another of its readers has acknowledged it. */
  replyWrite(tenant: string, { reply_to = "", to = "", msg_group, sender }: Header, time: number): StateWrite {
    return {
      key: replyPrefix(tenant, reply_to, to) + msg_group,
      value: sender,
      expires: time + this.context.retention.journal,
    };
  }

  /** The first direct reply to the actor about `question`. Only its recipient, or a hub, can answer a direct question. */
  async findReply(actor: Actor, question: Header): Promise<Found | undefined> {
    const prefix = replyPrefix(actor.tenant, question.msg_group, actor.agent);
    const replies = await this.context.storage.state.scan(prefix, { limit: REPLIES_CONSIDERED });
    const reply = replies.find(
      ([, sender]) => [sender, undefined].includes(question.to) || splitAddress(sender).name === RESERVED_SENDER,
    );
    return reply && this.find(actor, reply[0].slice(prefix.length));
  }
}

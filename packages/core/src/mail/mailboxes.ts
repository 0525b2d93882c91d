import { MAX_RECEIVE, MIB, Turns } from "@agentbus/protocol";
import { type Entry, type Mailbox, type StateWrite, scanAll } from "@agentbus/storage";
import type { Context } from "../context.ts";
import type { Burial, DeadLetters } from "../dead-letters/dead-letters.ts";
import { getOrAdd } from "../get-or-add.ts";
import { isMessage } from "./stored-message.ts";

// A log can only be acknowledged from its head. So an entry that must leave from the middle (one that was rejected, or
// is undecodable) is set aside: it becomes a dead letter, and its stamp is noted in the state store. Readers skip noted
// entries, and the note goes once an ack has passed it.

/** An entry that a reader may be given: a message, or a gap. */
export type Readable = Exclude<Entry, { type: "undecodable" }>;

/** Resolves once an ack that has already taken effect is also stored. */
export interface Acked {
  stored: Promise<void>;
  /** How many unread entries it took away. */
  count?: number;
}

const PREFIX = "aside/";
const SCAN_PAGE = { limit: 500, maxBytes: 4 * MIB };

const noteKey = ({ key }: Mailbox, stamp: string): string => `${PREFIX}${stamp}/${key}`;
const sizeOf = (entry: Entry): number => (entry.type === "record" ? entry.bytes : 0);

function isReadable(entry: Entry): entry is Readable {
  return entry.type === "gap" || (entry.type === "record" && isMessage(entry.body));
}

/** The reading side of the mailboxes, for agents and links alike. */
export class Mailboxes {
  readonly #aside = new Map<string, Set<string>>();
  /** The last entry handed out of each mailbox, so that the usual ack needs no search. */
  readonly #handed = new Map<string, { stamp: string; position: unknown }>();
  /** The time of each mailbox's first entry, good until its next ack. */
  readonly #headTimes = new Map<string, number>();
  readonly #turns = new Turns();

  constructor(
    private readonly context: Context,
    private readonly deadLetters: DeadLetters,
  ) {}

  async load(): Promise<void> {
    for await (const [key] of scanAll(this.context.storage.state, PREFIX)) {
      const [stamp = "", ...mailboxKey] = key.slice(PREFIX.length).split("/");
      getOrAdd(this.#aside, mailboxKey.join("/"), () => new Set()).add(stamp);
    }
  }

  unread(mailbox: Mailbox): number {
    return Math.max(0, this.context.storage.log.depth(mailbox) - (this.#aside.get(mailbox.key)?.size ?? 0));
  }

  isAside(mailbox: Mailbox, stamp: string): boolean {
    return this.#aside.get(mailbox.key)?.has(stamp) ?? false;
  }

  /** The first unread entries. The last may cross `maxBytes`. Call `handOut` for the last one that is used. */
  async read(mailbox: Mailbox, limit: number, maxBytes: number): Promise<Readable[]> {
    for (;;) {
      const aside = this.#aside.get(mailbox.key)?.size ?? 0;
      const window = { limit: Math.min(limit + aside, MAX_RECEIVE.messages), maxBytes };
      const entries = await this.context.storage.log.read(mailbox, window);
      const kept = entries.filter(({ stamp }) => !this.isAside(mailbox, stamp));
      const readable = kept.filter(isReadable);
      if (readable.length < kept.length) await this.#setAsideUndecodable(mailbox, kept);
      const last = entries.at(-1);
      if (readable.length > 0 || !last) return readable.slice(0, limit);
      // Nothing here is for the reader, so the mailbox moves on without waiting for a cursor.
      await (await this.ack(mailbox, last.stamp)).stored;
    }
  }

  handOut(mailbox: Mailbox, { stamp, position }: Entry): void {
    this.#handed.set(mailbox.key, { stamp, position });
  }

  /** Every unread entry, from the head. */
  async *scan(mailbox: Mailbox): AsyncGenerator<Readable> {
    for await (const entry of this.#entries(mailbox)) {
      if (isReadable(entry) && !this.isAside(mailbox, entry.stamp)) yield entry;
    }
  }

  async *#entries(mailbox: Mailbox): AsyncGenerator<Entry> {
    let after: unknown;
    // Most scans end within a few entries, so the pages start small.
    for (let limit = 8; ; limit = Math.min(limit * 8, SCAN_PAGE.limit)) {
      const page = await this.context.storage.log.read(mailbox, { ...SCAN_PAGE, limit, after });
      yield* page;
      if (page.length === 0) return;
      after = page.at(-1)?.position;
    }
  }

  /** When the oldest unread entry arrived. */
  async headTime(mailbox: Mailbox): Promise<number | undefined> {
    if (this.unread(mailbox) === 0) return undefined;
    return this.#turns.take(mailbox.key, async () => {
      if (this.#headTimes.has(mailbox.key)) return this.#headTimes.get(mailbox.key);
      for await (const { time, stamp } of this.#entries(mailbox)) {
        if (this.isAside(mailbox, stamp)) continue;
        this.#headTimes.set(mailbox.key, time);
        return time;
      }
      return undefined;
    });
  }

  /** Acknowledges up to the entry with this stamp if that is still near the head, and otherwise nothing. */
  ack(mailbox: Mailbox, stamp: string, unhurried = false): Promise<Acked> {
    return this.#turns.take(mailbox.key, async () => {
      const handed = this.#handed.get(mailbox.key);
      if (handed?.stamp !== stamp || this.#aside.has(mailbox.key)) return this.#searchAndAck(mailbox, stamp);
      // The position may have gone stale while the reader was idle. If the entry came back, it is found again.
      const retry = async (error: unknown): Promise<void> => {
        const again = await this.#turns.take(mailbox.key, () => this.#searchAndAck(mailbox, stamp, error));
        await again.stored;
      };
      const { stored, count } = this.#ackCounting(mailbox, handed.position, [], unhurried);
      return { stored: stored.catch(retry), count };
    });
  }

  /** The entries from the head up to the one with this stamp. None, unless one `receive` could have reached that. */
  async through(mailbox: Mailbox, stamp: string): Promise<Entry[]> {
    const entries: Entry[] = [];
    let bytes = 0;
    for await (const entry of this.#entries(mailbox)) {
      entries.push(entry);
      if (entry.stamp === stamp) return entries;
      bytes += sizeOf(entry);
      if (entries.length >= MAX_RECEIVE.messages || bytes >= MAX_RECEIVE.bytes) break;
    }
    return [];
  }

  async #searchAndAck(mailbox: Mailbox, stamp: string, earlierFailure?: unknown): Promise<Acked> {
    const entries = await this.through(mailbox, stamp);
    const passed = entries.map((entry) => entry.stamp).filter((each) => this.isAside(mailbox, each));
    const last = entries.at(-1);
    if (last) return this.#ackCounting(mailbox, last.position, passed);
    return { stored: earlierFailure ? Promise.reject(earlierFailure) : Promise.resolve() };
  }

  #ackCounting(mailbox: Mailbox, position: unknown, passed: string[], unhurried = false): Acked {
    const before = this.unread(mailbox);
    const stored = this.#ackPosition(mailbox, position, passed, unhurried);
    return { stored, count: before - this.unread(mailbox) };
  }

  async #ackPosition(mailbox: Mailbox, position: unknown, passed: string[], unhurried: boolean): Promise<void> {
    const { log, commit } = this.context.storage;
    const stored = log.ack(mailbox, position, unhurried);
    this.#headTimes.delete(mailbox.key);
    const notes = this.#aside.get(mailbox.key);
    if (!notes) return stored;
    // An empty mailbox needs no notes, whatever a crash between an ack and this clean-up left behind.
    const spent = log.depth(mailbox) === 0 ? [...notes] : passed;
    for (const stamp of spent) notes.delete(stamp);
    if (notes.size === 0) this.#aside.delete(mailbox.key);
    await stored.catch((error) => {
      this.#note(mailbox, spent);
      throw error;
    });
    await commit({ stateWrites: spent.map((stamp) => ({ key: noteKey(mailbox, stamp), value: null })) });
  }

  #note(mailbox: Mailbox, stamps: readonly string[]): void {
    for (const stamp of stamps) getOrAdd(this.#aside, mailbox.key, () => new Set()).add(stamp);
    this.#headTimes.delete(mailbox.key);
  }

  /** Makes a dead letter of the first unread entry that `isIt`, and says whether there was one. */
  setAside(
    mailbox: Mailbox,
    isIt: (body: string) => boolean,
    why: Pick<Burial, "reason" | "detail">,
  ): Promise<boolean> {
    return this.#turns.take(mailbox.key, async () => {
      let isFirst = true;
      for await (const entry of this.scan(mailbox)) {
        if (entry.type === "record" && isIt(entry.body)) {
          await this.#bury(mailbox, [{ ...why, mailbox, stamp: entry.stamp, message: entry.body }]);
          // With nothing unread before it the head can move past it, so later scans need not step over it.
          if (isFirst) await (await this.#searchAndAck(mailbox, entry.stamp)).stored;
          return true;
        }
        isFirst = false;
      }
      return false;
    });
  }

  #setAsideUndecodable(mailbox: Mailbox, entries: readonly Entry[]): Promise<void> {
    const burials = entries.flatMap((entry): Burial[] => {
      if (entry.type === "gap" || isReadable(entry as Entry)) return [];
      const raw = entry.type === "record" ? entry.body : entry.raw;
      return [
        { reason: "undecodable", detail: "the stored record is not a message", mailbox, stamp: entry.stamp, raw },
      ];
    });
    return this.#turns.take(mailbox.key, () => this.#bury(mailbox, burials));
  }

  async #bury(mailbox: Mailbox, burials: readonly Burial[]): Promise<void> {
    const stamps = burials.map(({ stamp }) => stamp);
    const notes: StateWrite[] = stamps.map((stamp) => ({ key: noteKey(mailbox, stamp), value: "" }));
    await this.deadLetters.bury(mailbox.tenant, burials, notes);
    this.#note(mailbox, stamps);
  }

  async drop(mailbox: Mailbox): Promise<void> {
    const { log, commit } = this.context.storage;
    const notes = [...(this.#aside.get(mailbox.key) ?? [])];
    for (const memory of [this.#aside, this.#handed, this.#headTimes]) memory.delete(mailbox.key);
    await log.drop(mailbox);
    if (notes.length > 0)
      await commit({ stateWrites: notes.map((stamp) => ({ key: noteKey(mailbox, stamp), value: null })) });
  }
}

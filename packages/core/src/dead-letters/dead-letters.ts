import {
  type DeadLetterReason,
  MIB,
  parseKeepingRaw,
  RawJson,
  randomTag,
  stringify,
  Turns,
  timeOfId,
  timeOrderedId,
} from "@agentbus/protocol";
import { deadMailbox, type Entry, type Mailbox, mailboxOfKey, type StateWrite, scanAll } from "@agentbus/storage";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";
import { headerOf } from "../mail/stored-message.ts";

// A dead letter is appended to its tenant's dead mailbox, which on a broker is the dead-letter queue, and drained from
// there into the state store, where it can be listed, searched and removed in any order.

/** Something to make a dead letter of. */
export interface Burial {
  readonly reason: DeadLetterReason;
  readonly detail: string;
  /** Where it came from, and where a redrive returns it. */
  readonly mailbox: Mailbox;
  /** With the mailbox, this tells one burial from another: repeating it makes no second letter. */
  readonly stamp: string;
  /** A stored message, or else what an undecodable record held. */
  readonly message?: string;
  readonly raw?: string;
}

/** A dead letter without its content, which stays on disk. */
export interface Letter extends Pick<Burial, "reason" | "detail" | "mailbox"> {
  readonly id: string;
  readonly msgGroup?: string;
  /** A redrive was begun at this time with this stamp, and may have reached the log. */
  redrive?: { stamp: string; time: number };
}

type StoredLetter = Omit<Letter, "mailbox"> & { mailbox: string };

const PREFIX = "dead/";
const RAW_CHARACTERS = 64 * 1024;
const DRAIN_PAGE = { limit: 500, maxBytes: 4 * MIB };

const letterKey = ({ mailbox, id }: Letter): string => `${PREFIX}${mailbox.tenant}/${id}`;
const contentKey = ({ mailbox, id }: Letter): string => `dead-content/${mailbox.tenant}/${id}`;
const originKey = ({ mailbox, stamp }: Burial): string => `dead-origin/${stamp}/${mailbox.key}`;

function encodeBurial({ reason, detail, mailbox, stamp, message, raw }: Burial): string {
  const payload = message === undefined ? undefined : new RawJson(message);
  return stringify({ reason, detail, mailbox: mailbox.key, stamp, raw: raw?.slice(0, RAW_CHARACTERS), payload });
}

function decodeBurial(entry: Entry, dead: Mailbox): Burial {
  if (entry.type === "record" && entry.body.startsWith('{"reason":')) {
    const { payload, mailbox, ...rest } = parseKeepingRaw(entry.body) as Burial & {
      mailbox: string;
      payload?: RawJson;
    };
    return { ...rest, mailbox: mailboxOfKey(mailbox), message: payload?.text };
  }
  const raw = entry.type === "gap" ? "" : entry.type === "record" ? entry.body : entry.raw;
  const detail =
    entry.type === "gap" ? `the broker lost ${entry.count} dead letters` : "found in the dead-letter queue";
  return { reason: "undecodable", detail, mailbox: dead, stamp: entry.stamp, raw: raw.slice(0, RAW_CHARACTERS) };
}

export class DeadLetters {
  /** Each tenant's letters, oldest first. */
  readonly #tenants = new Map<string, Map<string, Letter>>();
  readonly #drains = new Turns();
  #lastTime = 0;

  constructor(private readonly context: Context) {}

  async load(): Promise<void> {
    for await (const [, value] of scanAll(this.context.storage.state, PREFIX)) {
      const stored: StoredLetter = JSON.parse(value);
      this.#add({ ...stored, mailbox: mailboxOfKey(stored.mailbox) });
    }
  }

  #add(letter: Letter): void {
    getOrAdd(this.#tenants, letter.mailbox.tenant, () => new Map()).set(letter.id, letter);
    this.#lastTime = Math.max(this.#lastTime, timeOfId(letter.id));
  }

  tenants(): string[] {
    return [...this.#tenants.keys()];
  }

  of(tenant: string): ReadonlyMap<string, Letter> {
    return this.#tenants.get(tenant) ?? new Map();
  }

  /** How many there are for each reason that has any. */
  countsOf(tenant: string): Record<string, number> {
    const counts: Record<string, number> = {};
    for (const { reason } of this.of(tenant).values()) counts[reason] = (counts[reason] ?? 0) + 1;
    return counts;
  }

  about(tenant: string, msgGroup: string): Letter[] {
    return [...this.of(tenant).values()].filter((letter) => letter.msgGroup === msgGroup);
  }

  /** Each letter's stored message, or if it has no `msgGroup` its raw text. Nothing for one removed meanwhile. */
  contents(letters: readonly Letter[]): Promise<(string | undefined)[]> {
    return this.context.storage.state.get(letters.map(contentKey));
  }

  /** Stores dead letters, with `stateWrites` in the same commit. */
  async bury(tenant: string, burials: readonly Burial[], stateWrites: readonly StateWrite[] = []): Promise<void> {
    const { storage, clock } = this.context;
    const [time, mailboxes] = [clock.now(), [deadMailbox(tenant)]];
    const records = burials.map((burial) => {
      const kind = "dead" as const;
      return {
        stamp: randomTag(),
        time,
        tenant,
        kind,
        target: burial.mailbox.name,
        mailboxes,
        body: encodeBurial(burial),
      };
    });
    await storage.commit({ records, stateWrites });
    await this.tryToDrain(tenant);
  }

  /** A failure is only reported: the letters are safe in the log, and the reaper drains again. */
  async tryToDrain(tenant: string): Promise<void> {
    const { events } = this.context;
    await this.drain(tenant).catch((error) => events.emit("fault", { during: "filing dead letters", error }));
  }

  drain(tenant: string): Promise<void> {
    const { log } = this.context.storage;
    const dead = deadMailbox(tenant);
    return this.#drains.take(tenant, async () => {
      for (let page = await log.read(dead, DRAIN_PAGE); page.length > 0; page = await log.read(dead, DRAIN_PAGE)) {
        await this.#file(page.map((entry) => decodeBurial(entry, dead)));
        await log.ack(dead, page.at(-1)?.position);
      }
    });
  }

  async #file(burials: readonly Burial[]): Promise<void> {
    const { storage, clock, retention, events } = this.context;
    const distinct = [...new Map(burials.map((burial) => [originKey(burial), burial])).values()];
    const known = await storage.state.get(distinct.map(originKey));
    // Ids must rise even if the clock does not, for paging and `up_to`.
    this.#lastTime = Math.max(clock.now(), this.#lastTime + 1);
    const letters: Letter[] = [];
    const stateWrites = distinct.flatMap((burial, index): StateWrite[] => {
      if (known[index] !== undefined) return [];
      const { reason, detail, mailbox, message, raw = "" } = burial;
      const msgGroup = message === undefined ? undefined : headerOf(message).msg_group;
      const letter = { id: timeOrderedId(this.#lastTime), reason, detail, mailbox, msgGroup };
      letters.push(letter);
      const origin = { key: originKey(burial), value: "", expires: clock.now() + retention.dead_letters };
      return [this.write(letter), { key: contentKey(letter), value: message ?? raw }, origin];
    });
    await storage.commit({ stateWrites });
    for (const letter of letters) {
      this.#add(letter);
      const { id, reason, mailbox } = letter;
      events.emit("dead_letter", { tenant: mailbox.tenant, id, reason, recipient: mailbox.name });
    }
  }

  /** The write that stores the letter as it now is. */
  write(letter: Letter): StateWrite {
    return { key: letterKey(letter), value: JSON.stringify({ ...letter, mailbox: letter.mailbox.key }) };
  }

  /** The writes that delete a letter. Call `forget` once they are committed. */
  removal(letter: Letter): StateWrite[] {
    return [letterKey(letter), contentKey(letter)].map((key) => ({ key, value: null }));
  }

  forget(letters: readonly Letter[]): void {
    for (const { mailbox, id } of letters) this.#tenants.get(mailbox.tenant)?.delete(id);
  }

  async discard(letters: readonly Letter[]): Promise<void> {
    await this.context.storage.commit({ stateWrites: letters.flatMap((letter) => this.removal(letter)) });
    this.forget(letters);
  }
}

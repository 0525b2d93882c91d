// A record that spelled out all of its recipients would make the broker's traffic grow as subscribers × messages. So a
// long list is put in the state store once, and records name it by its hash, in the guise of one mailbox.
import { hash } from "node:crypto";
import { MIB } from "@agentbus/protocol";
import { ByteCache } from "../broker/byte-cache.ts";
import { type Mailbox, mailbox, mailboxOfKey } from "../mailbox.ts";
import { type StateStore, type StateWrite, scanAll } from "../state-store.ts";

export interface RecipientList {
  /** No agent's name can start as this one's does. */
  readonly standIn: Mailbox;
  readonly text: string;
}

const LONGEST_INLINE = 8;
const MARK = "#";
const CACHE_BYTES = MIB;

export const joinKeys = (mailboxes: readonly Mailbox[]): string => mailboxes.map(({ key }) => key).join("\n");
export const splitKeys = (text: string): Mailbox[] => text.split("\n").map(mailboxOfKey);

/** The list that stands for these mailboxes, unless they are few. */
export function listOf(tenant: string, mailboxes: readonly Mailbox[]): RecipientList | undefined {
  if (mailboxes.length <= LONGEST_INLINE) return undefined;
  const text = joinKeys(mailboxes);
  return { standIn: mailbox(tenant, "topic", MARK + hash("sha256", text, "base64url")), text };
}

/** The lists that one partition's records name. Each is kept until the last record that names it is trimmed. */
export class RecipientLists {
  readonly #lastUse = new Map<string, number>();
  readonly #unsaved = new Set<string>();
  readonly #members = new ByteCache<string, Mailbox[]>(CACHE_BYTES);

  constructor(
    private readonly state: StateStore,
    private readonly prefix: string,
  ) {}

  async load(): Promise<void> {
    const prefix = this.#useKey("");
    for await (const [key, offset] of scanAll(this.state, prefix)) {
      this.#lastUse.set(key.slice(prefix.length), Number(offset));
    }
  }

  /** Stores those that are new, ahead of records that will come at `offset` or later. */
  async store(lists: readonly RecipientList[], offset: number): Promise<void> {
    const fresh = new Map(lists.map(({ standIn, text }) => [standIn.name, text]));
    for (const name of fresh.keys()) if (this.#lastUse.has(name)) fresh.delete(name);
    if (fresh.size === 0) return;
    await this.state.write(
      [...fresh].flatMap(([name, text]) => [
        { key: this.#listKey(name), value: text },
        { key: this.#useKey(name), value: String(offset) },
      ]),
    );
    for (const name of fresh.keys()) this.#lastUse.set(name, offset);
  }

  /** Notes that the record at `offset` names these mailboxes, which may be a stand-in. */
  noteUse([first]: readonly Mailbox[], offset: number): void {
    if (!first || !this.#lastUse.has(first.name)) return;
    this.#lastUse.set(first.name, offset);
    this.#unsaved.add(first.name);
  }

  /** The mailboxes that a record means by those that it names. Nothing, if its list is gone. */
  async expand(named: readonly Mailbox[]): Promise<readonly Mailbox[] | undefined> {
    const name = named[0]?.name;
    if (!name?.startsWith(MARK)) return named;
    const cached = this.#members.get(name);
    if (cached) return cached;
    const [text] = await this.state.get([this.#listKey(name)]);
    if (text === undefined) return undefined;
    const members = splitKeys(text);
    this.#members.set(name, members, text.length);
    return members;
  }

  /** What a checkpoint must hold. Call `saved` once it is stored. */
  unsaved(): StateWrite[] {
    return [...this.#unsaved].map((name) => ({ key: this.#useKey(name), value: String(this.#lastUse.get(name)) }));
  }

  saved(): void {
    this.#unsaved.clear();
  }

  async forgetBelow(start: number): Promise<void> {
    const names = [...this.#lastUse].filter(([, offset]) => offset < start).map(([name]) => name);
    if (names.length === 0) return;
    for (const name of names) {
      this.#lastUse.delete(name);
      this.#unsaved.delete(name);
    }
    const keys = names.flatMap((name) => [this.#listKey(name), this.#useKey(name)]);
    await this.state.write(keys.map((key) => ({ key, value: null })));
  }

  #listKey(name: string): string {
    return `${this.prefix}list/${name}`;
  }

  #useKey(name: string): string {
    return `${this.prefix}list-use/${name}`;
  }
}

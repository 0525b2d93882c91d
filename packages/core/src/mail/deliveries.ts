import { BusError, quote, SECOND } from "@agentbus/protocol";
import type { LogRecord, Mailbox, StateWrite } from "@agentbus/storage";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";
import type { Waiters } from "../waiters.ts";
import type { Mailboxes } from "./mailboxes.ts";

/** One commit in the making. Build it and commit it in one tick. */
export interface Delivery {
  /** Whether the mailbox can take one more message, counting those that are still on their way to it. */
  hasRoom(mailbox: Mailbox): boolean;
  /** Throws `mailbox_full` unless it can. */
  requireRoom(mailbox: Mailbox): void;
  add(record: LogRecord): void;
  write(write: StateWrite): void;
  /** Stores it, then wakes its readers. */
  commit(): Promise<void>;
}

/** The writing side of the mailboxes: which exist, whether they have room, and waking their readers. */
export class Deliveries {
  readonly #existing = new Map<string, Set<string>>();
  /** For each commit under way, how many records it holds for each mailbox. */
  readonly #underWay = new Map<Promise<void>, Map<string, number>>();

  constructor(
    private readonly context: Context,
    private readonly mailboxes: Mailboxes,
    private readonly waiters: Waiters,
  ) {
    for (const { tenant, key } of context.storage.log.mailboxes()) this.#keysOf(tenant).add(key);
  }

  #keysOf(tenant: string): Set<string> {
    return getOrAdd(this.#existing, tenant, () => new Set());
  }

  #incoming({ key }: Mailbox): number {
    let incoming = 0;
    for (const counts of this.#underWay.values()) incoming += counts.get(key) ?? 0;
    return incoming;
  }

  /** Why a mailbox cannot take a message on top of `adding` more, if it cannot. */
  #obstacle(mailbox: Mailbox, adding: number): string | undefined {
    const { mailbox_messages, tenant_mailboxes } = this.context.limits;
    const held = this.mailboxes.unread(mailbox) + this.#incoming(mailbox) + adding;
    if (held >= mailbox_messages)
      return `holds its limit of ${mailbox_messages} unread messages: retry once some are read`;
    if (held > 0) return undefined;
    const existing = this.#keysOf(mailbox.tenant);
    if (existing.size < tenant_mailboxes || existing.has(mailbox.key)) return undefined;
    return `cannot be made, as the tenant has its limit of ${tenant_mailboxes}: check the name, or raise limits.tenant_mailboxes`;
  }

  begin(): Delivery {
    const counts = new Map<string, number>();
    const records: LogRecord[] = [];
    const stateWrites: StateWrite[] = [];
    const obstacle = (mailbox: Mailbox): string | undefined => this.#obstacle(mailbox, counts.get(mailbox.key) ?? 0);
    return {
      hasRoom: (mailbox) => obstacle(mailbox) === undefined,
      requireRoom: (mailbox) => {
        const why = obstacle(mailbox);
        if (why === undefined) return;
        const noun = mailbox.kind === "outbox" ? "outbox for the hub" : "mailbox of";
        throw new BusError("mailbox_full", `the ${noun} ${quote(mailbox.name)} ${why}`, { retryAfterMs: SECOND });
      },
      add: (record) => {
        records.push(record);
        for (const { tenant, key } of record.mailboxes) {
          const count = counts.get(key) ?? 0;
          if (count === 0) this.#keysOf(tenant).add(key);
          counts.set(key, count + 1);
        }
      },
      write: (write) => void stateWrites.push(write),
      commit: async () => {
        if (records.length + stateWrites.length === 0) return;
        await this.#track(this.context.storage.commit({ records, stateWrites }), counts);
      },
    };
  }

  async #track(committing: Promise<void>, counts: Map<string, number>): Promise<void> {
    // Commits that share a transaction share a promise, so each gets one of its own to be known by.
    const own = committing.then();
    this.#underWay.set(own, counts);
    try {
      await own;
    } finally {
      this.#underWay.delete(own);
      // Also after a failure, which may have stored the records all the same.
      for (const key of counts.keys()) this.waiters.wake(key);
    }
  }

  /** Resolves once the commits that are under way now have settled. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#underWay.keys());
  }

  isIdle(mailbox: Mailbox): boolean {
    return this.context.storage.log.depth(mailbox) + this.#incoming(mailbox) === 0;
  }

  /** Deletes a mailbox, with whatever it holds. */
  drop(mailbox: Mailbox): Promise<void> {
    this.#keysOf(mailbox.tenant).delete(mailbox.key);
    return this.mailboxes.drop(mailbox);
  }
}

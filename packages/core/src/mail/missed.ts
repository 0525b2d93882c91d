import { randomTag } from "@agentbus/protocol";
import { type Mailbox, type StateWrite, scanAll } from "@agentbus/storage";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";

/** A spell of missed messages. Its random name keeps an old cursor from acknowledging a later spell. */
interface Run {
  readonly run: string;
  total: number;
  told: number;
}

const PREFIX = "missed/";

/** Counts the topic messages that a mailbox will never get, until its reader acknowledges having heard of them. */
export class Missed {
  readonly #runs = new Map<string, Run>();

  constructor(private readonly context: Context) {}

  async load(): Promise<void> {
    for await (const [key, value] of scanAll(this.context.storage.state, PREFIX)) {
      this.#runs.set(key.slice(PREFIX.length), JSON.parse(value));
    }
  }

  of({ key }: Mailbox): Readonly<Run> | undefined {
    return this.#runs.get(key);
  }

  /** Counts at once, and gives the write that stores the count. */
  add(mailbox: Mailbox, count: number): StateWrite {
    getOrAdd(this.#runs, mailbox.key, () => ({ run: randomTag(), total: 0, told: 0 })).total += count;
    return this.#write(mailbox);
  }

  async acknowledge(mailbox: Mailbox, { run, total }: { run: string; total: number }): Promise<void> {
    const current = this.#runs.get(mailbox.key);
    if (current?.run === run && total <= current.total) current.told = Math.max(current.told, total);
    if (current && current.told === current.total) this.#runs.delete(mailbox.key);
    await this.context.storage.commit({ stateWrites: [this.#write(mailbox)] });
  }

  forget(mailbox: Mailbox): StateWrite {
    this.#runs.delete(mailbox.key);
    return this.#write(mailbox);
  }

  #write({ key }: Mailbox): StateWrite {
    const run = this.#runs.get(key);
    return { key: PREFIX + key, value: run ? JSON.stringify(run) : null };
  }
}

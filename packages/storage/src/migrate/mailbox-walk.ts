import { MIB } from "@agentbus/protocol";
import type { BusLog, Entry } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";

const READ_BYTES = 4 * MIB;

/** An entry without its body. */
export type Waiting = Pick<Entry, "type" | "stamp" | "time" | "position">;

/** Walks a mailbox from its head, and acknowledges nothing. Between calls it holds no body. */
export class MailboxWalk {
  /** The next entries, last first. */
  #window: Waiting[] = [];
  #passed: unknown;
  #ended = false;

  constructor(
    private readonly log: BusLog,
    readonly mailbox: Mailbox,
    private readonly windowSize: number,
  ) {}

  #read(limit: number): Promise<Entry[]> {
    return this.log.read(this.mailbox, { after: this.#passed, limit, maxBytes: READ_BYTES });
  }

  async next(): Promise<Waiting | undefined> {
    if (this.#window.length === 0 && !this.#ended) {
      const entries = await this.#read(this.windowSize);
      this.#window = entries.map(({ type, stamp, time, position }) => ({ type, stamp, time, position })).reverse();
      this.#ended = entries.length === 0;
    }
    return this.#window.at(-1);
  }

  /** Steps over the entry that `next` gave. */
  pass(): void {
    this.#passed = this.#window.pop()?.position;
  }

  /** Gives the next entries, with their bodies, for as long as they fit `wanted`. */
  async *takeWhile(wanted: (entry: Waiting) => boolean): AsyncGenerator<Entry> {
    for (let first = await this.next(); first && wanted(first); first = await this.next()) {
      const run = this.#window.length - 1 - this.#window.findLastIndex((entry) => !wanted(entry));
      const entries = await this.#read(run);
      if (entries.length === 0) throw new Error(`the mailbox ${this.mailbox.key} changed while it was being copied`);
      for (const entry of entries) {
        this.pass();
        yield entry;
      }
    }
  }
}

import type { Parts } from "@agentbus/core";
import type { Mailbox } from "@agentbus/storage";

const READS_AT_ONCE = 16;

export interface Holding {
  readonly mailbox: Mailbox;
  readonly depth: number;
}

/** When the oldest entry arrived, by mailbox key. */
export type HeadTimes = ReadonlyMap<string, number>;

/** What waits in agents' mailboxes. Depths are in memory, but an age may take a read from the broker. */
export class Backlog {
  readonly #surveys = new Map<string, Promise<HeadTimes | undefined>>();
  readonly #latest = new Map<string, HeadTimes | undefined>();

  constructor(private readonly parts: Pick<Parts, "context" | "mailboxes">) {}

  of(tenant: string): Holding[] {
    const holding: Holding[] = [];
    for (const mailbox of this.parts.context.storage.log.mailboxes()) {
      if (mailbox.tenant !== tenant || (mailbox.kind !== "direct" && mailbox.kind !== "topic")) continue;
      const depth = this.parts.mailboxes.unread(mailbox);
      if (depth > 0) holding.push({ mailbox, depth });
    }
    return holding;
  }

  /** From a new survey, or if that takes longer than `waitMs`, from the last. Nothing if the backend cannot say. */
  async headTimes(tenant: string, waitMs: number): Promise<HeadTimes | undefined> {
    const survey = this.#surveys.get(tenant) ?? this.#begin(tenant);
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([survey, new Promise((resolve) => (timer = setTimeout(resolve, waitMs)))]);
    clearTimeout(timer);
    return this.#latest.get(tenant);
  }

  #begin(tenant: string): Promise<HeadTimes | undefined> {
    const survey = this.#survey(tenant)
      .catch(() => undefined)
      .then((times) => {
        this.#latest.set(tenant, times);
        this.#surveys.delete(tenant);
        return times;
      });
    this.#surveys.set(tenant, survey);
    return survey;
  }

  async #survey(tenant: string): Promise<HeadTimes> {
    const times = new Map<string, number>();
    const left = this.of(tenant);
    while (left.length > 0) {
      const reads = left.splice(-READS_AT_ONCE).map(async ({ mailbox }) => {
        const time = await this.parts.mailboxes.headTime(mailbox);
        if (time !== undefined) times.set(mailbox.key, time);
      });
      await Promise.all(reads);
      // The embedded log answers without yielding, and calls must keep moving.
      await new Promise(setImmediate);
    }
    return times;
  }
}

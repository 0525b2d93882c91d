import { BusError, type DeadLetterReason, MINUTE, randomTag } from "@agentbus/protocol";
import type { Delivery } from "../mail/deliveries.ts";
import type { Parts } from "../parts.ts";
import type { Letter } from "./dead-letters.ts";

/**
 * Adds to `delivery` whatever returns one letter to where it came from, or throws a `BusError` and adds nothing. What it
 * returns is run once the delivery is stored.
 */
export type Redriver = (letter: Letter, content: string, delivery: Delivery) => (() => unknown) | undefined;

export interface RedriveFailure {
  id: string;
  error: string;
}

export class Redrive {
  readonly #redrivers = new Map<DeadLetterReason, Redriver>();

  constructor(private readonly parts: Pick<Parts, "context" | "deadLetters" | "deliveries" | "copies" | "journal">) {}

  /** Letters of any other reason go back into the mailbox that they came from. */
  setRedriver(reason: DeadLetterReason, redriver: Redriver): void {
    this.#redrivers.set(reason, redriver);
  }

  /** Why a letter cannot be redriven at all, if it cannot. */
  static obstacle({ reason }: Letter): string | undefined {
    return reason === "undecodable" ? "an undecodable record is no message: read it, then discard it" : undefined;
  }

  readonly toMailbox: Redriver = ({ mailbox, redrive }, content, delivery) => {
    delivery.requireRoom(mailbox);
    this.parts.copies.add(delivery, content, mailbox, redrive?.stamp);
    return undefined;
  };

  /** Redrives one page of one tenant's letters. Call it for one page at a time. */
  async page(letters: readonly Letter[]): Promise<{ count: number; failed: RedriveFailure[] }> {
    const { deadLetters, deliveries } = this.parts;
    const arrived = await this.#alreadyInLog(letters);
    await this.#noteIntent(letters.filter((letter) => !arrived.has(letter)));
    const contents = await deadLetters.contents(letters);
    const delivery = deliveries.begin();
    const done: Letter[] = [];
    const failed: RedriveFailure[] = [];
    const afterwards: ReturnType<Redriver>[] = [];
    letters.forEach((letter, index) => {
      const content = contents[index];
      if (content === undefined) return;
      try {
        const redriver = this.#redrivers.get(letter.reason) ?? this.toMailbox;
        if (!arrived.has(letter)) afterwards.push(redriver(letter, content, delivery));
      } catch (error) {
        if (!(error instanceof BusError)) throw error;
        failed.push({ id: letter.id, error: error.message });
        return;
      }
      for (const write of deadLetters.removal(letter)) delivery.write(write);
      done.push(letter);
    });
    await delivery.commit();
    deadLetters.forget(done);
    await Promise.all(afterwards.map((finish) => finish?.()));
    return { count: done.length, failed };
  }

  /**
   * On a broker a crash can come between appending a copy and deleting its letter. So each letter first records the
   * stamp that its copy will have, and a repeat looks for that in the journal.
   */
  async #noteIntent(letters: readonly Letter[]): Promise<void> {
    const { context, deadLetters } = this.parts;
    for (const letter of letters) letter.redrive = { stamp: randomTag(), time: context.clock.now() };
    await context.storage.commit({ stateWrites: letters.map((letter) => deadLetters.write(letter)) });
  }

  async #alreadyInLog(letters: readonly Letter[]): Promise<Set<Letter>> {
    const begun = new Map(
      letters.flatMap((letter) => (letter.redrive ? [[letter.redrive.stamp, letter] as const] : [])),
    );
    const arrived = new Set<Letter>();
    const [first] = begun.values();
    if (!first) return arrived;
    const times = [...begun.values()].map(({ redrive }) => redrive?.time ?? 0);
    for await (const page of this.parts.journal.pages(
      first.mailbox.tenant,
      Math.min(...times),
      Math.max(...times) + MINUTE,
    )) {
      for (const { stamp } of page) {
        const letter = begun.get(stamp);
        if (letter) arrived.add(letter);
      }
    }
    return arrived;
  }
}

import type { AgentBus } from "../agent-bus.ts";

export interface Batch {
  readonly cursor: string;
  readonly ids: readonly string[];
  readonly callId: string | number | undefined;
  /** It holds a message whose further pages can be read for sure only until it is acknowledged. */
  readonly paged: boolean;
}

interface Shown extends Batch {
  confirmed: boolean;
  readonly repeated: boolean;
}

/**
 * Keeps the cursor for a model. A batch is acknowledged only once the host has shown that it got it: by reporting the
 * result, by answering one of its messages, or, where results are not reported, by checking again without having
 * cancelled the call.
 */
export class Batches {
  /** Set once the host is known to report the results that it gets. */
  reported = false;
  readonly #shown = new Map<string, Shown>();

  constructor(private readonly bus: AgentBus) {}

  show(agent: string, batch: Batch): void {
    const repeated = this.#shown.get(agent)?.ids[0] === batch.ids[0];
    this.#shown.set(agent, { ...batch, confirmed: false, repeated });
  }

  /** The cursor of the last batch that `agent` was given and has not acknowledged. */
  lastShown(agent: string): string | undefined {
    return this.#shown.get(agent)?.cursor;
  }

  cancel(callId: string | number): void {
    for (const [agent, shown] of this.#shown) if (shown.callId === callId) this.#shown.delete(agent);
  }

  /** `agent` checks again. Reports that have stopped coming cost one repeat, and do not hold the mailbox for good. */
  movedOn(agent: string): Promise<void> {
    return this.#acknowledge((shown, name) => name === agent && (!this.reported || shown.confirmed || shown.repeated));
  }

  answered(agent: string, msgGroup: unknown): Promise<void> {
    return this.#confirm((shown, name) => name === agent && shown.ids.includes(msgGroup as string));
  }

  /** The host reports a result. Its cursor comes last, so one that the host cut short confirms nothing. */
  received(result: string): Promise<void> {
    this.reported = true;
    return this.#confirm(({ cursor }) => result.includes(cursor));
  }

  /** The model has finished its turn. */
  finish(): Promise<void> {
    return this.#acknowledge(({ confirmed }) => confirmed || !this.reported);
  }

  #confirm(applies: (shown: Shown, agent: string) => boolean): Promise<void> {
    for (const [agent, shown] of this.#shown) shown.confirmed ||= applies(shown, agent);
    return this.#acknowledge(({ confirmed, paged }) => confirmed && !paged);
  }

  async #acknowledge(applies: (shown: Shown, agent: string) => boolean): Promise<void> {
    for (const [agent_id, shown] of [...this.#shown].filter(([agent, each]) => applies(each, agent))) {
      await this.bus.ack({ agent_id, cursor: shown.cursor });
      if (this.#shown.get(agent_id) === shown) this.#shown.delete(agent_id);
    }
  }
}

import { type Mailbox, messageRecord, messageText, type Parts, type StateWrite } from "@agentbus/core";
import type { Arrival } from "./arrival.ts";
import { MARKER_MS } from "./routes.ts";

const noteKey = ({ tenant, header, origin }: Arrival): string => `unpassed/${tenant}/${header.msg_group}/${origin}`;

/**
 * A message may come first over a plain link, where it stops, and again over a transit link, where it should pass on.
 * The second copy is a duplicate, so without a note of the first, which path won the race would decide who gets it.
 */
export class LateTransit {
  constructor(private readonly parts: Parts) {}

  /** The write that says that a message was stored and not passed on. */
  note(arrival: Arrival): StateWrite {
    return { key: noteKey(arrival), value: "", expires: this.parts.context.clock.now() + MARKER_MS };
  }

  /** The arrivals in their order, in runs of those that have such a note and those that have none. */
  async split(arrivals: readonly Arrival[]): Promise<{ late: boolean; run: Arrival[] }[]> {
    const notes = await this.parts.context.storage.state.get(arrivals.map(noteKey));
    const runs: { late: boolean; run: Arrival[] }[] = [];
    arrivals.forEach((arrival, index) => {
      const late = notes[index] !== undefined;
      if (runs.at(-1)?.late !== late) runs.push({ late, run: [] });
      runs.at(-1)?.run.push(arrival);
    });
    return runs;
  }

  /** Queues noted messages for their onward links alone, as far as there is room. */
  async passOn(arrivals: readonly Arrival[], onwardOf: (arrival: Arrival) => Mailbox[]): Promise<void> {
    const { context, deliveries } = this.parts;
    const delivery = deliveries.begin();
    try {
      for (const arrival of arrivals) {
        const { tenant, header } = arrival;
        const outboxes = onwardOf(arrival);
        if (outboxes.length === 0) continue;
        for (const outbox of outboxes) delivery.requireRoom(outbox);
        const record = messageRecord(tenant, header, messageText(header, arrival), outboxes, context.clock.now());
        delivery.add({ ...record, copy: true });
        delivery.write({ key: noteKey(arrival), value: null });
      }
    } finally {
      await delivery.commit();
    }
  }
}

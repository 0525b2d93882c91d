import { MAX_RELAYED, type RelayResult } from "@agentbus/protocol/actions";
import type { Arrival } from "./arrival.ts";

// A message that this hub stores has come from the last hub of its path.
const outboxKey = ({ tenant, header }: Arrival): string => `${tenant}/${header.federated_from?.at(-1)}`;
const messageKey = ({ origin, header }: Arrival): string => `${header.msg_group}/${origin}`;

/**
 * The latest refusals of each peer's outbox, a batch's worth. A peer that missed the answer sends the batch again, and
 * a message that was taken on the second try would stand behind those that were sent after it.
 */
export class Refusals {
  readonly #byOutbox = new Map<string, Map<string, RelayResult>>();

  /** The answer that this message has had already. An operator's redrive is judged afresh. */
  earlier(arrival: Arrival): RelayResult | undefined {
    if (this.#byOutbox.size === 0 || arrival.header.replayed) return undefined;
    return this.#byOutbox.get(outboxKey(arrival))?.get(messageKey(arrival));
  }

  note(arrival: Arrival, refusal: RelayResult): void {
    const latest = this.#byOutbox.get(outboxKey(arrival)) ?? new Map<string, RelayResult>();
    this.#byOutbox.set(outboxKey(arrival), latest.set(messageKey(arrival), refusal));
    if (latest.size > MAX_RELAYED) latest.delete(latest.keys().next().value as string);
  }
}

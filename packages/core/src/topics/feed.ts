import { type FeedItem, MIB, RawJson } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";
import type { Header } from "../mail/stored-message.ts";
import { maySee } from "../mail/visibility.ts";
import { PatternIndex } from "./pattern-index.ts";

const BUFFER_ITEMS = 2000;
const BUFFER_BYTES = 4 * MIB;

/** Holds what one listener has yet to take. When that is full, new messages are counted instead. */
class Listener {
  #items: FeedItem<RawJson>[] = [];
  #bytes = 0;
  #dropped = 0;
  #ended = false;
  #resume: (() => void) | undefined;

  constructor(readonly actor: Actor) {}

  offer(message: RawJson): void {
    if (this.#items.length >= BUFFER_ITEMS || this.#bytes >= BUFFER_BYTES) this.#dropped++;
    else {
      this.#items.push({ message });
      this.#bytes += message.text.length;
    }
    this.#resume?.();
  }

  end(): void {
    this.#ended = true;
    this.#resume?.();
  }

  async *batches(): AsyncGenerator<FeedItem<RawJson>[]> {
    while (this.#items.length > 0 || !this.#ended) {
      if (this.#items.length === 0) {
        await new Promise<void>((resolve) => {
          this.#resume = resolve;
        });
        continue;
      }
      const batch = this.#dropped > 0 ? [...this.#items, { dropped: this.#dropped }] : this.#items;
      [this.#items, this.#bytes, this.#dropped] = [[], 0, 0];
      yield batch;
    }
  }
}

interface TenantListeners {
  readonly topics: PatternIndex<Listener>;
  readonly direct: Set<Listener>;
}

/** The live feed: bounded and lossy, so nobody ever waits for a listener. Listening changes no delivery state. */
export class Feed {
  readonly #tenants = new Map<string, TenantListeners>();
  readonly #ends = new Set<() => void>();

  constructor(private readonly context: Context) {}

  listen(
    actor: Actor,
    { pattern, direct }: { pattern: string; direct: boolean },
    signal: AbortSignal,
  ): AsyncIterable<FeedItem<RawJson>[]> {
    const { tenant, agent } = actor;
    if (!actor.seesAll) this.context.policy.checkPattern({ gate: "bus.subscribe", tenant, agent, topic: pattern });
    const listeners = getOrAdd(this.#tenants, tenant, () => ({ topics: new PatternIndex(), direct: new Set() }));
    const listener = new Listener(actor);
    const end = (): void => {
      listeners.topics.delete(pattern, listener);
      listeners.direct.delete(listener);
      this.#ends.delete(end);
      listener.end();
    };
    listeners.topics.add(pattern, listener);
    if (direct) listeners.direct.add(listener);
    this.#ends.add(end);
    if (signal.aborted) end();
    else signal.addEventListener("abort", end, { once: true });
    return listener.batches();
  }

  publish(tenant: string, header: Header, body: string): void {
    const listeners = this.#tenants.get(tenant);
    if (!listeners || listeners.topics.isEmpty) return;
    const message = new RawJson(body);
    for (const listener of header.topic === undefined ? listeners.direct : listeners.topics.match(header.topic)) {
      if (maySee(this.context.policy, listener.actor, header)) listener.offer(message);
    }
  }

  stop(): void {
    for (const end of this.#ends) end();
  }
}

import { FeedBuffer, type FeedItem, MIB, RawJson } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";
import type { Header } from "../mail/stored-message.ts";
import { maySee } from "../mail/visibility.ts";
import { PatternIndex } from "./pattern-index.ts";

const BUFFER_ROOM = { items: 2000, size: 4 * MIB };

interface Listener {
  readonly actor: Actor;
  readonly buffer: FeedBuffer<RawJson>;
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
    const listener: Listener = { actor, buffer: new FeedBuffer(BUFFER_ROOM) };
    const end = (): void => {
      listeners.topics.delete(pattern, listener);
      listeners.direct.delete(listener);
      this.#ends.delete(end);
      listener.buffer.end();
    };
    listeners.topics.add(pattern, listener);
    if (direct) listeners.direct.add(listener);
    this.#ends.add(end);
    if (signal.aborted) end();
    else signal.addEventListener("abort", end, { once: true });
    return listener.buffer.batches();
  }

  publish(tenant: string, header: Header, body: string): void {
    const listeners = this.#tenants.get(tenant);
    if (!listeners || listeners.topics.isEmpty) return;
    const item = { message: new RawJson(body) };
    for (const listener of header.topic === undefined ? listeners.direct : listeners.topics.match(header.topic)) {
      if (maySee(this.context.policy, listener.actor, header)) listener.buffer.push(item, body.length);
    }
  }

  stop(): void {
    for (const end of this.#ends) end();
  }
}

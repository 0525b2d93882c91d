import { type Caller, type Context, scanAll } from "@agentbus/core";
import { BusError, quote } from "@agentbus/protocol";
import type { Peer } from "./peer.ts";

const PREFIX = "peer/";

/** The hubs that this one trusts: those in its config, and those that an operator registered. The config wins. */
export class Peers {
  #configured: readonly Peer[] = [];
  readonly #registered = new Map<string, Peer>();
  #all = new Map<string, Peer>();
  readonly #watchers = new Set<() => void>();

  constructor(private readonly context: Pick<Context, "hubId" | "storage">) {}

  async load(): Promise<void> {
    for await (const [, value] of scanAll(this.context.storage.state, PREFIX)) {
      const peer: Peer = JSON.parse(value);
      this.#registered.set(peer.id, peer);
    }
    this.#merge();
  }

  /** Runs `watcher` now and after each change, until the function that it gives is called. */
  watch(watcher: () => void): () => void {
    this.#watchers.add(watcher);
    watcher();
    return () => this.#watchers.delete(watcher);
  }

  get(id: string): Peer | undefined {
    return this.#all.get(id);
  }

  list(): Peer[] {
    return [...this.#all.values()];
  }

  /** The peer that is calling. Its key is checked again, so that removing a peer or a key takes effect at once. */
  calling({ peer: proven }: Caller): Peer {
    const peer = this.get(proven?.id ?? "");
    if (proven && peer?.key.includes(proven.key)) return peer;
    throw new BusError(
      "unauthenticated",
      `this hub no longer trusts that key for ${quote(proven?.id)}: ask its operator to run \`agentbus hub add\` again`,
    );
  }

  configure(peers: readonly Peer[]): void {
    this.#configured = peers;
    this.#merge();
  }

  async register(peer: Peer): Promise<void> {
    await this.context.storage.commit({ stateWrites: [{ key: PREFIX + peer.id, value: JSON.stringify(peer) }] });
    this.#registered.set(peer.id, peer);
    this.#merge();
  }

  async remove(id: string): Promise<void> {
    await this.context.storage.commit({ stateWrites: [{ key: PREFIX + id, value: null }] });
    this.#registered.delete(id);
    this.#merge();
  }

  #merge(): void {
    this.#all = new Map([...this.#registered.values(), ...this.#configured].map((peer) => [peer.id, peer]));
    // So every hub of a mesh can be given the same list.
    this.#all.delete(this.context.hubId);
    for (const watcher of this.#watchers) watcher();
  }
}

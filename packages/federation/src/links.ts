import { isDeepStrictEqual } from "node:util";
import { Link, type LinkParts } from "./link.ts";
import type { Peers } from "./peers.ts";

/** Keeps one running link for each peer. A change to one peer leaves the others' links alone. */
export class Links {
  readonly #links = new Map<string, Link>();
  readonly #stopping = new Set<Promise<void>>();
  readonly #unwatch: () => void;

  constructor(
    private readonly parts: LinkParts,
    private readonly peers: Peers,
  ) {
    this.#unwatch = peers.watch(() => this.#follow());
  }

  /** The link of a peer that exists. */
  of(peerId: string): Link {
    return this.#links.get(peerId) as Link;
  }

  async stop(): Promise<void> {
    this.#unwatch();
    await Promise.all([...[...this.#links.values()].map((link) => link.stop()), ...this.#stopping]);
  }

  #follow(): void {
    const { remoteAgents } = this.parts.core;
    for (const [id, link] of this.#links) {
      if (isDeepStrictEqual(link.peer, this.peers.get(id))) continue;
      this.#links.delete(id);
      remoteAgents.delete(id);
      const stopped = link.stop().finally(() => this.#stopping.delete(stopped));
      this.#stopping.add(stopped);
    }
    for (const peer of this.peers.list()) {
      if (this.#links.has(peer.id)) continue;
      const link = new Link(this.parts, peer);
      this.#links.set(peer.id, link);
      remoteAgents.set(peer.id, link.rosters);
    }
  }
}

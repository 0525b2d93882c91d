import type { Parts } from "@agentbus/core";
import { type Parsed, RawJson } from "@agentbus/protocol";
import { MAX_RELAYED, type RosterNews } from "@agentbus/protocol/actions";
import { DEFAULT_TIMEOUT_MS } from "./dialler.ts";
import { Health, type LinkState } from "./health.ts";
import type { Inbound } from "./inbound.ts";
import type { Batch, Outbox } from "./outbox.ts";
import type { Peer } from "./peer.ts";
import { HEARTBEAT_MS, Relay } from "./relay.ts";
import { RosterExchange } from "./roster-exchange.ts";
import type { Trust } from "./trust.ts";

/** What links are built from. */
export interface LinkParts {
  readonly core: Parts;
  readonly trust: Trust;
  readonly inbound: Inbound;
  /** No peer is dialled or waited for. */
  readonly isolated?: boolean;
  outbox(tenant: string, peerId: string): Outbox;
  onState(peerId: string, state: LinkState, cause: string | undefined): void;
}

const DIALLING_IN = "dialling in";

/** This hub's end of one link, for as long as its settings stay the same. */
export class Link {
  readonly health: Health;
  readonly rosters: RosterExchange;
  readonly #relay: Relay | undefined;
  /** For a peer that cannot be dialled, this runs out when it has stopped dialling in. */
  readonly #silence: NodeJS.Timeout | undefined;
  /** For each tenant, the batch that the peer has collected and not yet settled. */
  readonly #collected = new Map<string, Batch>();

  constructor(
    private readonly parts: LinkParts,
    readonly peer: Peer,
  ) {
    this.health = new Health(parts.core.context.clock, (state, cause) => parts.onState(peer.id, state, cause));
    this.rosters = new RosterExchange(parts.core, peer, this.health);
    if (parts.isolated) return;
    if (peer.url !== undefined) this.#relay = new Relay(parts, this, peer.url);
    else {
      const ms = (peer.timeout ?? DEFAULT_TIMEOUT_MS) + HEARTBEAT_MS;
      const fail = (): void => this.health.failed(DIALLING_IN, "down", `${peer.id} has not dialled in for ${ms} ms`);
      this.#silence = setTimeout(fail, ms);
    }
  }

  /** Answers the peer's heartbeat. */
  exchangeRosters(news: RosterNews): RosterNews {
    this.rosters.take(news);
    this.#relay?.resume();
    if (this.#silence?.refresh()) this.health.worked(DIALLING_IN);
    return this.rosters.news();
  }

  /** Settles the batch that the peer collected last, and gives it the next. */
  async handOver(
    { outbox: tenant, settle, limit = MAX_RELAYED, wait_ms = 0 }: Parsed<"federate_out">,
    signal: AbortSignal | undefined,
  ): Promise<{ batch?: string; messages: RawJson }> {
    const outbox = this.parts.outbox(tenant, this.peer.id);
    const last = this.#collected.get(tenant);
    // A batch from before a restart is not known any more. It goes again, and the peer's markers absorb it.
    if (last && last.id === settle?.batch) {
      this.#collected.delete(tenant);
      const retry = await outbox.settle(last, settle.results);
      const activity = `handing over ${tenant}`;
      if (retry) this.health.failed(activity, "paused", retry.reason ?? "the peer asked for a retry");
      else this.health.clear(activity);
    }
    const batch = await outbox.next(limit, wait_ms, signal);
    if (batch && !signal?.aborted) this.#collected.set(tenant, batch);
    return { batch: batch?.id, messages: batch?.messages ?? RawJson.list([]) };
  }

  async stop(): Promise<void> {
    clearTimeout(this.#silence);
    await this.#relay?.stop();
  }
}

import { BusError, type Clock } from "@agentbus/protocol";
import type { Fence } from "../backend.ts";
import { RedisState } from "./redis-state.ts";
import type { ReplicaAddress } from "./site.ts";
import type { SiteConnection } from "./site-connection.ts";

const RENEWALS_PER_LEASE = 5;
/** The part of a lease that its holder counts on, which leaves room for clocks that run at different speeds. */
const TRUSTED_SHARE = 0.9;

/**
 * The right to write a site's storage. It lasts no longer than the connection that took it: after a write whose outcome
 * is unknown, only a fresh start from the store is sure to agree with it.
 */
export class Lease implements Fence {
  readonly state: RedisState;
  #trustedUntil = 0;
  #address = "";
  readonly #renewing: NodeJS.Timeout;

  constructor(
    private readonly connection: SiteConnection,
    readonly token: string,
    readonly ms: number,
    clock: Clock,
  ) {
    this.state = new RedisState(connection, token, clock);
    // A renewal that fails has ended the connection.
    this.#renewing = setInterval(() => this.renew().catch(() => {}), ms / RENEWALS_PER_LEASE).unref();
    this.lost.addEventListener("abort", () => clearInterval(this.#renewing), { once: true });
  }

  /** Aborts with a `BusError` once this process knows that it no longer holds the lease. */
  get lost(): AbortSignal {
    return this.connection.ended;
  }

  /** False from the moment that another replica could have taken over, as after a pause, until Redis says otherwise. */
  get held(): boolean {
    return performance.now() < this.#trustedUntil && !this.lost.aborted;
  }

  get localAddress(): string | undefined {
    return this.connection.localAddress;
  }

  confirm(): Promise<void> {
    return this.state.write([]);
  }

  async renew(): Promise<void> {
    const asked = performance.now();
    await this.connection.store("renew", [this.token, this.ms, this.#address]);
    this.#trustedUntil = Math.max(this.#trustedUntil, asked + TRUSTED_SHARE * this.ms);
  }

  /** Tells the other replicas where to forward their calls. */
  announce(address: ReplicaAddress): Promise<void> {
    this.#address = JSON.stringify(address);
    return this.renew();
  }

  /** Lets another replica take over at once. If Redis cannot be told, the lease runs out by itself. */
  async release(): Promise<void> {
    clearInterval(this.#renewing);
    this.#trustedUntil = Number.NEGATIVE_INFINITY;
    await this.connection.run("release", [this.token]).catch(() => {});
    this.connection.end(new BusError("unavailable", "this replica has given up the lease: retry"));
  }
}

// A replica is always in one of three states, and one loop moves it between them:
//
//   waiting ──the lease is free──▶ holding      it runs the core, and takes its followers' calls
//      ▲  └──another has it──────▶ following    it forwards every call to the holder
//      └── the lease or the link is lost
//
// A holder that loses its lease, or only its connection to Redis, throws its core away. Rebuilding costs a start, but
// memory then never disagrees with storage. One that is cut off from the broker gives the lease up, but only to a follower
// that is not: while the broker is down for all, the core still serves whatever needs no mail.
import { BusError, errorMessage, SECOND } from "@agentbus/protocol";
import {
  type Backend,
  type Holder,
  joinSite,
  type Lease,
  reachesBroker,
  resolveBackend,
  type Site,
} from "@agentbus/storage";
import { ConfigError } from "../config/yaml-file.ts";
import type { CoreAccess } from "../engine.ts";
import { type CoreSetup, type RunningCore, runCore } from "../running-core.ts";
import type { Service } from "../service.ts";
import { Shutdown } from "../shutdown.ts";
import { HolderLink, HolderUnreachable } from "./holder-link.ts";
import { HolderPort } from "./holder-port.ts";
import { leasedService } from "./leased-service.ts";
import { linkSecret } from "./secret.ts";
import { siteOptions } from "./site-options.ts";
import { Switchboard } from "./switchboard.ts";

const FOLLOWING_POLL_MS = 250;
const WAITING_POLL_MS = 50;
/** Long enough for another replica to try, if this one cannot run the core. */
const FAILURE_PAUSE_MS = SECOND / 2;
/** In leases: how long calls wait for a holder, and a start for one that cannot be reached. */
const PATIENCE = 2;

const EVERY_ADDRESS = ["0.0.0.0", "::"];

export class Replica implements CoreAccess {
  readonly service: Switchboard;
  /** The core, while this replica holds the lease. */
  running: RunningCore | undefined;
  readonly #backend: Backend;
  #following: { token: string; link: HolderLink } | undefined;
  #stopping = false;
  /** Cuts the loop's current pause short. */
  #wake: (() => void) | undefined;
  #loop: Promise<void> = Promise.resolve();
  /** Set until the replica first serves. A failure before that is the start's. */
  #start: { resolve(): void; reject(error: unknown): void; unreachableSince?: number } | undefined;
  #lastTrouble: string | undefined;

  /** Resolves once calls are served, here or by the holder. */
  static async start(setup: CoreSetup): Promise<Replica> {
    if (setup.config.hub_id === undefined) {
      throw new ConfigError(
        "AGENT_BUS_STATE_URL makes this hub a replica, and replicas find each other by their id: " +
          `give all of them the same AGENT_BUS_HUB_ID (this home's own is ${setup.hubId})`,
      );
    }
    const replica = new Replica(setup, await joinSite(siteOptions(setup, setup.hubId, setup.key)));
    await new Promise<void>((resolve, reject) => {
      replica.#start = { resolve, reject };
      replica.#loop = replica.#run();
    }).catch(async (error) => {
      await replica.close();
      throw error;
    });
    return replica;
  }

  private constructor(
    private readonly setup: CoreSetup,
    private readonly site: Site,
  ) {
    this.#backend = resolveBackend(setup.config);
    this.service = new Switchboard(PATIENCE * setup.config.replicas.lease);
  }

  drain(): Promise<void> {
    return this.close();
  }

  /** Refuses new calls, answers those under way, and hands over the lease if it has it. */
  close(): Promise<void> {
    this.#stopping = true;
    this.service.close();
    this.#wake?.();
    return this.#loop;
  }

  async #run(): Promise<void> {
    while (!this.#stopping) {
      try {
        const { lease, holder } = await this.site.contend(this.#backend);
        if (lease) await this.#hold(lease);
        else await this.#follow(holder);
      } catch (error) {
        this.#report(error);
        await this.#pause(error instanceof HolderUnreachable ? WAITING_POLL_MS : FAILURE_PAUSE_MS);
      }
    }
    const link = this.#following?.link;
    const deadline = setTimeout(() => link?.close(), this.setup.config.replicas.lease);
    await link?.drain();
    clearTimeout(deadline);
    this.#unfollow();
    this.site.close();
  }

  /** Without `ms` it lasts until it is woken. */
  #pause(ms?: number): Promise<void> | undefined {
    if (this.#stopping) return undefined;
    return new Promise((resolve) => {
      const timer = ms === undefined ? undefined : setTimeout(resolve, ms);
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  #report(error: unknown): void {
    const [start, now] = [this.#start, performance.now()];
    if (!start) {
      const trouble = errorMessage(error);
      if (trouble !== this.#lastTrouble) this.setup.logger.warn(trouble);
      this.#lastTrouble = trouble;
    } else if (error instanceof HolderUnreachable) {
      // A holder that has just died keeps the lease a while.
      start.unreachableSince ??= now;
      if (now - start.unreachableSince > PATIENCE * this.setup.config.replicas.lease) start.reject(error);
    } else start.reject(error);
  }

  #serveBy(route: Service, role: string): void {
    this.service.connect(route);
    this.setup.logger.info(`this replica ${role}`);
    this.#start?.resolve();
    this.#start = this.#lastTrouble = undefined;
  }

  async #hold(lease: Lease): Promise<void> {
    const { config, key, events, logger } = this.setup;
    this.#unfollow();
    let port: HolderPort | undefined;
    let relieved = false;
    const term = new Shutdown();
    // Followers go on getting their replies until the lease is free, and take the closing link as their cue.
    term.add(() => port?.close());
    term.add(() => lease.release());
    try {
      if (this.#stopping) return;
      const running = await runCore(this.setup, { lease, onRevoked: () => port?.tell("revoked") });
      term.add(() => running.close());
      const service = leasedService(running, lease);
      const { log } = running.context.storage;
      port = new HolderPort(linkSecret(key, lease.token), service, events, () => {
        relieved ||= log.outage !== undefined;
        this.#wake?.();
      });
      const ownHost = EVERY_ADDRESS.includes(config.host) ? (lease.localAddress as string) : config.host;
      const { host = ownHost, port: wanted } = config.replicas;
      await lease.announce({ host, port: await port.listen(config.host, wanted) });

      this.running = running;
      this.#serveBy(service, "holds the lease and runs the core");
      lease.lost.addEventListener("abort", () => this.#wake?.(), { once: true });
      const watch = setInterval(async () => {
        if (log.outage && !(await reachesBroker(config))) port?.tell("cut-off");
      }, lease.ms / 2);
      while (!this.#stopping && !lease.lost.aborted && !relieved) await this.#pause();
      clearInterval(watch);
      this.service.disconnect(service);
      if (lease.lost.aborted) logger.warn(`this replica has lost the lease: ${errorMessage(lease.lost.reason)}`);
      else if (relieved) logger.warn("this replica has lost the broker, and hands the lease to one that reaches it");
      await port.quieten();
    } finally {
      this.running = undefined;
      await term.run().catch((error) => {
        // Without the lease the last writes are refused, as they must be.
        if (!(error instanceof BusError)) events.emit("fault", { during: "giving up the lease", error });
      });
    }
    if (relieved) await this.#pause(FAILURE_PAUSE_MS);
  }

  async #follow({ token, address, backend }: Holder): Promise<void> {
    if (this.#following?.token !== token) {
      this.#unfollow();
      if (address && backend !== this.#backend) {
        throw new ConfigError(
          `the other replicas of this hub run on ${backend}, and this one on ${this.#backend}: give all the same log backend`,
        );
      }
      if (address) await this.#link(token, address);
    }
    const link = this.#following?.link;
    await this.#pause(link && this.service.leadsTo(link) ? FOLLOWING_POLL_MS : WAITING_POLL_MS);
  }

  async #link(token: string, address: NonNullable<Holder["address"]>): Promise<void> {
    const { config, key, owner } = this.setup;
    let leaving = false;
    let link: HolderLink | undefined;
    const leave = (): void => {
      leaving = true;
      if (link) this.service.disconnect(link);
      if (this.#following?.link === link) this.#wake?.();
    };
    link = await HolderLink.dial(address, linkSecret(key, token), (notice) => {
      if (notice === "leaving") leave();
      else if (notice === "cut-off") void reachesBroker(config).then((reaches) => reaches && link?.offerRelief());
      // If this fails the link is gone, and the next one renews the token.
      else if (link) owner.keep(link).catch(() => {});
    });
    const following = { token, link };
    this.#following = following;
    void link.closed.then(() => {
      leave();
      if (this.#following === following) this.#following = undefined;
    });
    // A holder that is paused just now must not keep this replica from watching the lease.
    owner.keep(link).then(
      () => leaving || this.#serveBy(following.link, `follows the one at ${address.host}:${address.port}`),
      (error) => {
        following.link.close();
        this.#report(error instanceof BusError ? new HolderUnreachable(error.message) : error);
      },
    );
  }

  #unfollow(): void {
    const link = this.#following?.link;
    if (!link) return;
    this.service.disconnect(link);
    link.close();
    this.#following = undefined;
  }
}

import { setMaxListeners } from "node:events";
import { BusError, errorMessage, MINUTE, SECOND } from "@agentbus/protocol";
import type { RelayResult } from "@agentbus/protocol/actions";
import { Dialler, TimedOut } from "./dialler.ts";
import type { Link, LinkParts } from "./link.ts";
import type { Batch } from "./outbox.ts";
import { Pace } from "./pace.ts";

// The end of a link that dials. One loop exchanges rosters, which also tells whether the link is up. For each tenant one
// loop sends its outbox, with one batch in flight so that order holds, and if the peer cannot dial back, another
// collects what waits there. Tenants have their own loops so that one's rate limit does not pause another.

export const HEARTBEAT_MS = 2 * SECOND;

const HEARTBEAT = "heartbeat";

type Step = (pace: Pace, activity: string) => Promise<void>;

export class Relay {
  readonly #stop = new AbortController();
  readonly #dialler: Dialler;
  readonly #loops = new Map<string, { pace: Pace; ended: Promise<void> }>();
  #mustCollect = false;

  constructor(
    private readonly parts: LinkParts,
    private readonly link: Link,
    url: string,
  ) {
    setMaxListeners(0, this.#stop.signal);
    this.#dialler = new Dialler({ ...link.peer, url });
    this.#run(HEARTBEAT, this.#beat);
    for (const tenant of link.peer.tenants) this.#run(`sending ${tenant}`, this.#sender(tenant));
  }

  /** Tries again at once where it was backing off. */
  resume(): void {
    for (const { pace } of this.#loops.values()) pace.resume();
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#dialler.close();
    await Promise.all([...this.#loops.values()].map(({ ended }) => ended));
  }

  #run(activity: string, step: Step): void {
    const { signal } = this.#stop;
    const pace = new Pace(signal);
    const loop = async (): Promise<void> => {
      while (!signal.aborted) {
        await step(pace, activity).catch((error) => {
          if (signal.aborted) return;
          if (error instanceof TimedOut) pace.shrink();
          this.link.health.failed(activity, "down", errorMessage(error));
          return pace.backOff();
        });
      }
    };
    this.#loops.set(activity, { pace, ended: loop() });
  }

  async #token(): Promise<string> {
    const token = await this.parts.trust.tokenFor(this.link.peer.id);
    this.#stop.signal.throwIfAborted();
    return token;
  }

  readonly #beat: Step = async (pace) => {
    const { peer, rosters, health } = this.link;
    const { proof, collect, ...news } = await this.#dialler.call(
      "federate_roster",
      rosters.news(),
      await this.#token(),
    );
    await this.parts.trust.checkProof(peer, proof);
    rosters.take(news);
    health.worked(HEARTBEAT);
    this.#mustCollect = collect;
    for (const tenant of collect ? peer.tenants : []) {
      if (!this.#loops.has(`collecting ${tenant}`)) this.#run(`collecting ${tenant}`, this.#collector(tenant));
    }
    this.resume();
    pace.succeeded();
    await pace.rest(HEARTBEAT_MS);
  };

  #sender(tenant: string): Step {
    const { health } = this.link;
    const outbox = this.parts.outbox(tenant, this.link.peer.id);
    return async (pace, activity) => {
      let batch = await outbox.next(pace.limit, 0, undefined);
      if (!batch) health.clear(activity);
      batch ??= await outbox.next(pace.limit, MINUTE, this.#stop.signal);
      if (!batch) return;
      const results = await this.#post(batch);
      if (results) await this.#goOn(pace, activity, batch.ids.length, await outbox.settle(batch, results));
      else pace.shrink(batch.ids.length);
    };
  }

  /** The peer's results, or none if the batch must be split. */
  async #post({ messages, ids }: Batch): Promise<RelayResult[] | undefined> {
    const { transit } = this.link.peer;
    try {
      return (await this.#dialler.call("federate_in", { messages, transit }, await this.#token())).results;
    } catch (error) {
      if (!(error instanceof BusError && error.code === "too_large")) throw error;
      if (ids.length > 1) return undefined;
      return ids.map((msg_group) => ({ msg_group, status: "refused", reason: `too_large: ${error.message}` }));
    }
  }

  #collector(outbox: string): Step {
    const { peer, health } = this.link;
    let settle: { batch: string; results: RelayResult[] } | undefined;
    return async (pace, activity) => {
      if (!this.#mustCollect) {
        health.clear(activity);
        return pace.rest(HEARTBEAT_MS);
      }
      // After a failure it does not wait, so that the link shows as up as soon as it is.
      const wait_ms = health.state === "down" ? 0 : this.#dialler.timeoutMs;
      const request = { outbox, settle, limit: pace.limit, wait_ms };
      const { proof, batch, ...incoming } = await this.#dialler.call("federate_out", request, await this.#token());
      await this.parts.trust.checkProof(peer, proof);
      this.#stop.signal.throwIfAborted();
      const results = await this.parts.inbound.receive(peer, incoming);
      settle = batch === undefined ? undefined : { batch, results };
      const retry = results.find(({ status }) => status === "retry");
      await this.#goOn(pace, activity, results.length, retry);
      if (!settle && health.state === "down") await pace.backOff();
    };
  }

  async #goOn(pace: Pace, activity: string, size: number, retry: RelayResult | undefined): Promise<void> {
    const { health } = this.link;
    if (!retry) {
      health.worked(activity);
      return pace.succeeded();
    }
    health.failed(activity, "paused", retry.reason ?? "the peer asked for a retry");
    pace.shrink(size);
    await pace.obey(retry.retry_after_ms);
  }
}

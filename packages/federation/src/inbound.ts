import { arrivalKey, failureOf, type Header, type Mailbox, type Parts, type Series } from "@agentbus/core";
import { BusError, type ErrorCode, splitAddress } from "@agentbus/protocol";
import type { RelayResult } from "@agentbus/protocol/actions";
import { type Arrival, checkArrival } from "./arrival.ts";
import { LateTransit } from "./late-transit.ts";
import type { Peer } from "./peer.ts";
import type { Peers } from "./peers.ts";
import { Refusals } from "./refusals.ts";
import { MARKER_MS, outboxesFor } from "./routes.ts";

export interface IncomingBatch {
  readonly messages: readonly unknown[];
  readonly transit?: boolean;
}

const PASSING: readonly ErrorCode[] = ["rate_limited", "mailbox_full", "unavailable", "internal"];

/** Whether a refusal may pass, so that the link should wait. One agent's full mailbox must not hold up the others. */
function isPassing(error: unknown, { to }: Pick<Header, "to">): boolean {
  if (!(error instanceof BusError)) return true;
  const isForLocalAgent = to !== undefined && splitAddress(to).hub === undefined;
  return PASSING.includes(error.code) && !(error.code === "mailbox_full" && isForLocalAgent);
}

/** Stores what peers send, whether they pushed it or this hub collected it. */
export class Inbound {
  /** For each origin, the batch with its messages that is being stored. */
  readonly #underWay = new Map<string, Promise<unknown>>();
  readonly #lateTransit: LateTransit;
  readonly #refusals = new Refusals();

  constructor(
    private readonly parts: Parts,
    private readonly peers: Peers,
  ) {
    this.#lateTransit = new LateTransit(parts);
  }

  /** A result for each message. Nothing behind a `retry` is stored, so that the order holds. */
  async receive(peer: Peer, { messages, transit = true }: IncomingBatch): Promise<RelayResult[]> {
    const { hubId, clock } = this.parts.context;
    const crossing = { hubId, peer, now: clock.now() };
    const checked = messages.map((item) => checkArrival(item, crossing));
    const arrivals = checked.filter((each) => "header" in each);
    const stored = await this.#inTurn(arrivals, () => this.#store(arrivals, peer, peer.transit && transit));
    let next = 0;
    return checked.map((each) => ("header" in each ? (stored[next++] as RelayResult) : each));
  }

  /** Copies that come by two paths take turns: if the first is not stored, the second must not have run ahead. */
  async #inTurn<Result>(arrivals: readonly Arrival[], job: () => Promise<Result>): Promise<Result> {
    const origins = [...new Set(arrivals.map(({ origin }) => origin))];
    const turn = Promise.allSettled(origins.map((origin) => this.#underWay.get(origin))).then(job);
    for (const origin of origins) this.#underWay.set(origin, turn);
    try {
      return await turn;
    } finally {
      for (const origin of origins) if (this.#underWay.get(origin) === turn) this.#underWay.delete(origin);
    }
  }

  async #store(arrivals: readonly Arrival[], peer: Peer, mayPassOn: boolean): Promise<RelayResult[]> {
    const others = this.peers.list().filter(({ id, transit }) => transit && id !== peer.id);
    const onwardOf = ({ tenant, header }: Arrival): Mailbox[] => outboxesFor(others, tenant, header);
    const series: Series = { isBrokenBy: isPassing };
    if (!mayPassOn || others.length === 0) {
      const canComeAgain = others.length > 1;
      return Promise.all(arrivals.map((arrival) => this.#accept(arrival, series, [], canComeAgain)));
    }
    const results: RelayResult[] = [];
    for (const { late, run } of await this.#lateTransit.split(arrivals)) {
      if (late && series.failure === undefined) {
        await this.#lateTransit.passOn(run, onwardOf).catch((error) => {
          series.failure = error;
        });
      }
      results.push(...(await Promise.all(run.map((arrival) => this.#accept(arrival, series, onwardOf(arrival))))));
    }
    return results;
  }

  async #accept(arrival: Arrival, series: Series, onward: Mailbox[], canComeAgain = false): Promise<RelayResult> {
    const earlier = this.#refusals.earlier(arrival);
    if (earlier) return earlier;
    const { tenant, origin, header, payload, meta } = arrival;
    const { msg_group } = header;
    const once = { key: arrivalKey(tenant, msg_group, origin), lastsMs: MARKER_MS };
    const stateWrites = canComeAgain && header.topic !== undefined ? [this.#lateTransit.note(arrival)] : undefined;
    try {
      const submission = { tenant, header, payload, meta, once, onward, series, stateWrites };
      const { duplicate } = await this.parts.intake.accept(submission);
      return { msg_group, status: duplicate ? "duplicate" : "applied" };
    } catch (error) {
      const status = error === series.failure || isPassing(error, header) ? "retry" : "refused";
      if (status === "retry") series.failure ??= error;
      const { code, message, retry_after_ms } = failureOf(error, this.parts.context.events, "a peer's batch").error;
      const result: RelayResult = { msg_group, status, reason: this.#reasonForPeer(code, message), retry_after_ms };
      if (status === "refused") this.#refusals.note(arrival, result);
      return result;
    }
  }

  #reasonForPeer(code: ErrorCode, message: string): string {
    const { hubId } = this.parts.context;
    // The backend's own words name its address, which is not for other sites.
    return code === "unavailable" ? `${hubId} cannot store messages now` : `${code} at ${hubId}: ${message}`;
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import type { AgentBus } from "@agentbus/client";
import type { Batches } from "@agentbus/client/tools";
import { KIB, LONG_POLL_MS, MINUTE, type Output, SECOND } from "@agentbus/protocol";
import type { HookAnswer } from "./hook-wire.ts";
import type { LoopGuard } from "./loop-guard.ts";

/** Starts every text that the bus gives a model through its host, and so tells such a prompt from a person's. */
export const NUDGE_MARK = "[AgentBus]";

const NAMED_SENDERS = 5;
const NAME_LENGTH = 48;
const EXAMINED_BYTES = 1024 * KIB;
/** A model that will not read its mail is let go in the end. */
const MOST_URGES = 3;
/** A turn that the user breaks off ends with no hook, so a silent agent counts as idle after this long. */
const SILENT_TURN_MS = 2 * MINUTE;
const PAUSE_MS = SECOND;
const PAUSED_STATUS = "paused by the loop guard";

type Counts = Output<"peek">;

/** Unread mail that wakes. */
interface Sight {
  counts: Counts;
  /** The same for as long as that mail is. */
  key: string;
  chain: number;
  /** Covers all of it, if there is not too much. */
  cursor: string | undefined;
}

/** Hosts give this text the user's authority, so it has the count and the senders' names, and none of their words. */
function nudgeText({ unread, senders }: Counts): string {
  const names = senders.slice(0, NAMED_SENDERS).map((name) => JSON.stringify([...name].slice(0, NAME_LENGTH).join("")));
  const from = `${names.join(", ")}${senders.length > names.length ? " and others" : ""}`;
  return `${NUDGE_MARK} You have ${unread} unread message${unread === 1 ? "" : "s"} from ${from}. Call bus_check to read.`;
}

/** Decides when an agent is told of its mail. It only looks: nothing here acknowledges a message that was not read. */
export class Attention {
  #nudged: string | undefined;
  #urged = { key: "", times: 0 };
  #followed: string | undefined;
  #paused: { told: boolean } | undefined;
  #busyUntil = 0;
  #onIdle = new AbortController();

  constructor(
    private readonly bus: AgentBus,
    private readonly agent: string,
    private readonly batches: Batches,
    private readonly guard: LoopGuard,
  ) {}

  /** Reading consumes nothing as long as the cursor is not passed back. */
  #examine(): Promise<Output<"receive">> {
    return this.bus.receive({ max_bytes: EXAMINED_BYTES }, { retryMs: 0 });
  }

  async #look(after?: string): Promise<Sight | undefined> {
    const counts = await this.bus.call("peek", { after }, { retryMs: 0 });
    if (counts.waking === 0) return undefined;
    const { messages, cursor, more } = await this.#examine();
    const loud = messages.filter(({ quiet }) => !quiet);
    const direct = loud.filter(({ topic }) => topic === undefined);
    const waking = direct.length >= counts.waking ? direct : loud;
    const key = `${waking[0]?.msg_group} ${counts.waking}`;
    const chain = Math.min(this.guard.lengthOf(waking), more ? this.guard.lengthOf([]) : Number.POSITIVE_INFINITY);
    return { counts, key, chain, cursor: more ? undefined : cursor };
  }

  /** Whether the loop guard lets this mail have the agent's attention. */
  #admits({ key, chain }: Sight): boolean {
    if (key === this.#followed) return true;
    const isAdmitted = chain <= this.guard.bound;
    if (isAdmitted) {
      this.#followed = key;
      this.guard.follow(chain);
    }
    this.#setPaused(!isAdmitted);
    return isAdmitted;
  }

  #setPaused(paused: boolean): void {
    if (paused === Boolean(this.#paused)) return;
    this.#paused = paused ? { told: false } : undefined;
    this.bus.call("heartbeat", { status: paused ? PAUSED_STATUS : "idle" }, { retryMs: 0 }).catch(() => {});
  }

  #pauseText(): string {
    return `${NUDGE_MARK} ${this.agent} is not woken by this mail: agents have exchanged over ${this.guard.bound} messages in a row with no person speaking. Nothing is dropped, and the next prompt lifts the pause.`;
  }

  #markBusy(): void {
    this.#busyUntil = Date.now() + SILENT_TURN_MS;
  }

  /** A conversation or a person's turn begins: all unread mail is mentioned, quiet or not. */
  async atStart({ isTurn }: { isTurn: boolean }): Promise<string | undefined> {
    if (isTurn) this.#markBusy();
    const wasPaused = this.#paused !== undefined;
    this.#setPaused(false);
    this.#urged = { key: "", times: 0 };
    const counts = await this.bus.call("peek", {}, { retryMs: 0 });
    if (counts.unread === 0) return undefined;
    if (isTurn) {
      this.guard.humanSpoke((await this.#examine()).messages);
      this.#nudged = (await this.#look())?.key;
    }
    return `${nudgeText(counts)}${wasPaused ? " The loop guard had stopped it from waking you." : ""}`;
  }

  /** Between tool calls, the agent hears once of each new lot of mail. */
  async whileBusy(): Promise<string | undefined> {
    this.#markBusy();
    const sight = await this.#look(this.batches.lastShown(this.agent));
    if (!sight || sight.key === this.#nudged || !this.#admits(sight)) return undefined;
    this.#nudged = sight.key;
    return nudgeText(sight.counts);
  }

  #urge(sight: Sight, mostTimes: number): string | undefined {
    const times = sight.key === this.#urged.key ? this.#urged.times : 0;
    if (times >= mostTimes || !this.#admits(sight)) return undefined;
    this.#urged = { key: sight.key, times: times + 1 };
    this.#nudged = sight.key;
    this.#markBusy();
    return nudgeText(sight.counts);
  }

  /** The agent means to end its turn. */
  async atStop(): Promise<HookAnswer> {
    let urge: string | undefined;
    try {
      await this.batches.finish();
      const sight = await this.#look();
      urge = sight && this.#urge(sight, MOST_URGES);
    } finally {
      if (!urge) this.markIdle();
    }
    if (urge || !this.#paused || this.#paused.told) return { urge };
    this.#paused.told = true;
    return { notice: this.#pauseText() };
  }

  markIdle(): void {
    this.#busyUntil = 0;
    this.#onIdle.abort();
    this.#onIdle = new AbortController();
  }

  /** Resolves with the text to wake the agent with, once it is idle and has new mail that wakes. It outlasts an outage. */
  async untilWaking(signal: AbortSignal): Promise<string> {
    for (let after: string | undefined; ; signal.throwIfAborted()) {
      try {
        const { waking } = await this.bus.call("peek", { after, wait_ms: LONG_POLL_MS }, { signal, retryMs: 0 });
        if (waking === 0) continue;
        const idle = this.#onIdle.signal;
        const sight = Date.now() < this.#busyUntil ? undefined : await this.#look();
        const urge = sight && !signal.aborted && Date.now() >= this.#busyUntil && this.#urge(sight, 1);
        if (urge) return urge;
        after = sight?.cursor;
        if (after === undefined) await sleep(PAUSE_MS, undefined, { signal: idle }).catch(() => {});
      } catch (error) {
        if (this.bus.closed) throw error;
        await sleep(PAUSE_MS, undefined, { signal });
      }
    }
  }
}

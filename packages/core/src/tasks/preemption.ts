import { SECOND } from "@agentbus/protocol";
import type { Context } from "../context.ts";
import type { Slot } from "./record.ts";
import type { Workers } from "./workers.ts";

/** How long a worker that seems free has to come and claim, before a busy one is stopped after all. */
const PATIENCE_MS = 5 * SECOND;

interface Need {
  victim?: Slot;
  patientUntil: number;
}

/** The lowest priority goes first, and of those the one with the least work to lose. One told already costs nothing. */
function isCheaper(left: Slot, right: Slot): boolean {
  const [mine, theirs] = [left.record.claim, right.record.claim];
  if (mine?.preempted !== theirs?.preempted) return mine?.preempted === true;
  return left.rank === right.rank ? (mine?.started ?? 0) > (theirs?.started ?? 0) : left.rank < right.rank;
}

/**
 * Picks, for each critical task that no worker is free for, one running task to make way. The choice lives in memory, and
 * is withdrawn if the critical task finds a worker before the chosen one has been told.
 */
export class Preemption {
  readonly #needs = new Map<Slot, Need>();
  readonly #victims = new Map<Slot, Need>();
  #cancelTimer: (() => void) | undefined;
  #stopped = false;

  constructor(
    private readonly context: Context,
    private readonly workers: Workers,
    private readonly tell: (victim: Slot) => void,
  ) {}

  isChosen(slot: Slot): boolean {
    return this.#victims.has(slot);
  }

  /** A critical task has found no waiting worker. */
  add(slot: Slot): void {
    if (this.#needs.has(slot)) return;
    const need = { patientUntil: this.context.clock.now() + PATIENCE_MS };
    this.#needs.set(slot, need);
    const fitting = this.workers.fitting(slot.record);
    const busy = new Set(fitting.filter(({ running }) => running.size > 0).map(({ agent }) => agent));
    if (fitting.every(({ agent }) => busy.has(agent))) this.#choose(slot, need);
    this.#arm();
  }

  /** A task no longer waits for a worker. */
  satisfied(slot: Slot): void {
    const victim = this.#needs.get(slot)?.victim;
    if (victim) this.#victims.delete(victim);
    this.#needs.delete(slot);
  }

  /** A task no longer runs, so its worker is about to claim. */
  vacated(slot: Slot): void {
    const need = this.#victims.get(slot);
    if (!need) return;
    this.#victims.delete(slot);
    need.victim = undefined;
    need.patientUntil = this.context.clock.now() + PATIENCE_MS;
  }

  #choose(slot: Slot, need: Need): boolean {
    for (const { running } of this.workers.fitting(slot.record)) {
      for (const other of running) {
        if (other.rank >= slot.rank || this.#victims.has(other)) continue;
        if (!need.victim || isCheaper(other, need.victim)) need.victim = other;
      }
    }
    if (!need.victim) return false;
    this.#victims.set(need.victim, need);
    this.tell(need.victim);
    return true;
  }

  #arm(): void {
    if (this.#stopped || this.#needs.size === 0) return;
    this.#cancelTimer ??= this.context.clock.after(SECOND, () => {
      this.#cancelTimer = undefined;
      this.#review();
      this.#arm();
    });
  }

  #review(): void {
    const now = this.context.clock.now();
    const hopeless = new Set<string>();
    for (const [slot, need] of this.#needs) {
      if (need.victim || need.patientUntil > now) continue;
      const kind = `${slot.record.tenant} ${slot.record.scope} ${slot.record.topic}`;
      if (!hopeless.has(kind) && !this.#choose(slot, need)) hopeless.add(kind);
    }
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelTimer?.();
  }
}

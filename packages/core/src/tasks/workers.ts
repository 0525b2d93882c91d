import { SECOND } from "@agentbus/protocol";
import type { AgentKey } from "../agents/roster.ts";
import { getOrAdd } from "../get-or-add.ts";
import type { Parts } from "../parts.ts";
import { PatternIndex } from "../topics/pattern-index.ts";
import type { Slot, TaskRecord } from "./record.ts";

/** An agent as it claims with one pattern. */
interface Worker {
  readonly agent: string;
  readonly running: Set<Slot>;
  waiting: number;
  lastActive: number;
}

interface Waiter {
  readonly agent: string;
  readonly turn: number;
  given?: Slot;
}

/** Those who claim with one pattern. Its waiters are in the order that they came. */
interface Group {
  readonly workers: Map<string, Worker>;
  readonly waiters: Set<Waiter>;
}

const COUNTS_LAST_MS = SECOND;

const wakeKey = ({ turn }: Waiter): string => `claim/${turn}`;

/** Who claims tasks: who waits for one, who runs which, and who was here lately. None of it is stored. */
export class Workers {
  /** Both are keyed by the tenant and the pattern, joined as one pattern. */
  readonly #groups = new Map<string, Group>();
  readonly #index = new PatternIndex<Group>();
  readonly #counts = new Map<string, number>();
  #counted: { time: number; rules: unknown } = { time: 0, rules: undefined };
  #turns = 0;

  constructor(private readonly parts: Pick<Parts, "context" | "waiters" | "roster">) {}

  mayClaim(agent: string, { tenant, topic, scope }: TaskRecord): boolean {
    return this.parts.context.policy.allows({ gate: "bus.claim", tenant, agent, topic, scope });
  }

  #groupOf(tenant: string, pattern: string): Group {
    const key = within(tenant, pattern);
    return getOrAdd(this.#groups, key, () => {
      const group = { workers: new Map(), waiters: new Set<Waiter>() };
      this.#index.add(key, group);
      return group;
    });
  }

  /** Notes that an agent claims with this pattern. */
  see({ tenant, agent }: AgentKey, pattern: string): Worker {
    const { workers } = this.#groupOf(tenant, pattern);
    const worker = getOrAdd(workers, agent, () => ({ agent, running: new Set<Slot>(), waiting: 0, lastActive: 0 }));
    if (!this.#isActive(worker)) this.#counts.clear();
    worker.lastActive = this.parts.context.clock.now();
    return worker;
  }

  #isActive({ running, waiting, lastActive }: Worker): boolean {
    const { clock, retention } = this.parts.context;
    return running.size + waiting > 0 || clock.now() - lastActive < retention.presence;
  }

  /** Files a task under the worker that holds it, or takes it out again. */
  setRunning(slot: Slot, isRunning: boolean): void {
    const { tenant, claim } = slot.record;
    if (!claim) return;
    const { running } = this.see({ tenant, agent: claim.lease.holder }, claim.pattern);
    if (isRunning) running.add(slot);
    else running.delete(slot);
  }

  /** Waits for `offer` to give this worker a task. */
  async wait(key: AgentKey, pattern: string, ms: number, signal: AbortSignal | undefined): Promise<Slot | undefined> {
    const worker = this.see(key, pattern);
    const { waiters } = this.#groupOf(key.tenant, pattern);
    const waiter: Waiter = { agent: key.agent, turn: ++this.#turns };
    waiters.add(waiter);
    worker.waiting++;
    await this.parts.waiters.until(async () => waiter.given, Boolean, { keys: [wakeKey(waiter)], ms, signal });
    waiters.delete(waiter);
    this.see(key, pattern).waiting--;
    return waiter.given;
  }

  /** Gives a task to the fitting worker that has waited longest, if one waits. */
  offer(slot: Slot): boolean {
    const { record } = slot;
    let chosen: { waiter: Waiter; group: Group } | undefined;
    for (const group of this.#index.match(within(record.tenant, record.topic))) {
      for (const waiter of group.waiters) {
        if (chosen && chosen.waiter.turn < waiter.turn) break;
        if (this.mayClaim(waiter.agent, record)) chosen = { waiter, group };
      }
    }
    if (!chosen) return false;
    chosen.group.waiters.delete(chosen.waiter);
    chosen.waiter.given = slot;
    this.parts.waiters.wake(wakeKey(chosen.waiter));
    return true;
  }

  /** The workers that could take a task. An agent appears once for each of its patterns that fits. */
  fitting(record: TaskRecord): Worker[] {
    const { tenant, topic } = record;
    const isHere = (worker: Worker): boolean =>
      worker.running.size > 0 ||
      (this.#isActive(worker) && this.parts.roster.presenceOf({ tenant, agent: worker.agent }) === "online");
    return this.#index
      .match(within(tenant, topic))
      .flatMap(({ workers }) => [...workers.values()])
      .filter((worker) => isHere(worker) && this.mayClaim(worker.agent, record));
  }

  /** How many agents could take a task. A count is kept for a moment, so that a large fleet does not slow a dispatch. */
  count(record: TaskRecord): number {
    const { clock, policy } = this.parts.context;
    if (Math.abs(clock.now() - this.#counted.time) >= COUNTS_LAST_MS || policy.rules !== this.#counted.rules) {
      this.#counts.clear();
      this.#counted = { time: clock.now(), rules: policy.rules };
    }
    const key = `${record.tenant} ${record.scope} ${record.topic}`;
    return getOrAdd(this.#counts, key, () => new Set(this.fitting(record).map(({ agent }) => agent)).size);
  }

  forgetInactive(): void {
    for (const [key, group] of this.#groups) {
      for (const worker of group.workers.values()) if (!this.#isActive(worker)) group.workers.delete(worker.agent);
      if (group.workers.size > 0) continue;
      this.#groups.delete(key);
      this.#index.delete(key, group);
    }
  }
}

/** A tenant may hold dots but no slash, so this makes it one first segment. */
function within(tenant: string, topic: string): string {
  return `${tenant.replaceAll(".", "/")}.${topic}`;
}

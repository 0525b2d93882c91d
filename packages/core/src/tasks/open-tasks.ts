import { hasEnded } from "@agentbus/protocol";
import type { AgentKey } from "../agents/roster.ts";
import { getOrAdd } from "../get-or-add.ts";
import type { Parts } from "../parts.ts";
import { Preemption } from "./preemption.ts";
import { ReadyQueue } from "./ready-queue.ts";
import { newSlot, type Slot, type TaskRecord } from "./record.ts";
import type { TaskKey } from "./store.ts";
import { Timetable } from "./timetable.ts";
import { isClaimable, nextDue } from "./transitions.ts";
import { Workers } from "./workers.ts";

const NONE: ReadonlyMap<string, Slot> = new Map();

/** What is woken when a task changes, or its worker should stop. */
export const changeKey = (id: string): string => `task/${id}`;

export const claimKey = ({ tenant, agent }: AgentKey, idempotencyKey: string): string =>
  `${tenant} ${agent} ${idempotencyKey}`;

/** The unfinished tasks as they are stored, each filed where its state calls for. */
export class OpenTasks {
  readonly workers: Workers;
  readonly timetable: Timetable;
  readonly preemption: Preemption;
  readonly #ready = new ReadyQueue();
  readonly #tenants = new Map<string, Map<string, Slot>>();
  readonly #byClaimKey = new Map<string, Slot>();
  #lastOrder = 0;

  constructor(private readonly parts: Pick<Parts, "context" | "waiters" | "roster">) {
    this.workers = new Workers(parts);
    this.timetable = new Timetable(parts.context);
    this.preemption = new Preemption(parts.context, this.workers, ({ record }) => {
      parts.waiters.wake(changeKey(record.id));
    });
  }

  tenants(): string[] {
    return [...this.#tenants.keys()];
  }

  of(tenant: string): ReadonlyMap<string, Slot> {
    return this.#tenants.get(tenant) ?? NONE;
  }

  slot({ tenant, id }: TaskKey): Slot | undefined {
    return this.#tenants.get(tenant)?.get(id);
  }

  claimedWith(key: string): Slot | undefined {
    return this.#byClaimKey.get(key);
  }

  nextOrder(): number {
    return ++this.#lastOrder;
  }

  /** Takes note of a record that has been stored. */
  apply(record: TaskRecord): void {
    const slot = this.slot(record) ?? newSlot(record);
    this.withdraw(slot);
    this.#setClaimed(slot, false);
    slot.record = record;
    this.#setClaimed(slot, true);
    if (!record.claim) this.preemption.vacated(slot);
    if (record.state !== "pending") this.preemption.satisfied(slot);
    this.#lastOrder = Math.max(this.#lastOrder, record.order);
    const slots = getOrAdd(this.#tenants, record.tenant, () => new Map());
    if (hasEnded(record.state)) slots.delete(record.id);
    else slots.set(record.id, slot);
    this.file(slot);
    this.parts.waiters.wake(changeKey(record.id));
  }

  #setClaimed(slot: Slot, isClaimed: boolean): void {
    const { tenant, claim } = slot.record;
    this.workers.setRunning(slot, isClaimed);
    if (claim?.idempotencyKey === undefined) return;
    const key = claimKey({ tenant, agent: claim.lease.holder }, claim.idempotencyKey);
    if (isClaimed) this.#byClaimKey.set(key, slot);
    else if (this.#byClaimKey.get(key) === slot) this.#byClaimKey.delete(key);
  }

  /** Puts a task on the timetable, and if it can be claimed, before a waiting worker or in the queue. */
  file(slot: Slot): void {
    const { record } = slot;
    if (this.slot(record) !== slot) return;
    const now = this.parts.context.clock.now();
    this.timetable.set(slot, nextDue(record, now));
    if (!isClaimable(record, now) || slot.readyPlace >= 0 || this.workers.offer(slot)) return;
    this.#ready.add(slot);
    if (record.priority === "critical") this.preemption.add(slot);
  }

  /** Undoes `file`. */
  withdraw(slot: Slot): void {
    this.#ready.delete(slot);
    this.timetable.delete(slot);
  }

  /** Takes the next task for a worker out of the queue at once, so that of racing claims one gets it. */
  take({ tenant, agent }: AgentKey, pattern: string): Slot | undefined {
    const slot = this.#ready.first(tenant, pattern, ({ record }) => this.workers.mayClaim(agent, record));
    if (slot) this.#ready.delete(slot);
    return slot;
  }
}

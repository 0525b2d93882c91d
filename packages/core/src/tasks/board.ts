import {
  BusError,
  hasEnded,
  quote,
  type RawJson,
  RESERVED_SENDER,
  SECOND,
  type TaskSignal,
  type TaskState,
  Turns,
  timeOrderedId,
} from "@agentbus/protocol";
import { isLive } from "../leases.ts";
import type { Parts } from "../parts.ts";
import { errandsFor } from "./errands.ts";
import { OpenTasks } from "./open-tasks.ts";
import { Outbox, type Row } from "./outbox.ts";
import { type Attempt, type Slot, type TaskRecord, taskJson, type WholeTask } from "./record.ts";
import { type TaskKey, TaskStore, taskWrites } from "./store.ts";
import { type Change, leaseExpired, overdue } from "./transitions.ts";

// The stored record is the truth. The changes to one task take turns; each is one commit, and memory follows only once
// that is stored. A commit that failed may have been stored all the same, so its task is then set aside as doubtful
// until its record has been read again.

/** Workers could not renew while the hub was down, so after a start each has this long, or its lease's length. */
const RESTART_GRACE_MS = 30 * SECOND;
const RECOVERY_MS = SECOND;

/** A task after a call, which may have changed nothing. */
export interface Outcome extends WholeTask {
  readonly json: RawJson;
  readonly changed: boolean;
}

/** What the core's watchers are told of a change. */
export interface TaskEvent
  extends Pick<TaskRecord, "tenant" | "id" | "topic" | "priority" | "dispatcher" | "worker" | "attempt" | "state"> {
  readonly signal: TaskSignal;
  /** Its state before, unless it is new, and how long it was in that. */
  readonly from?: TaskState;
  readonly after_ms: number;
  /** How the claim on it ended, if this change ended one. */
  readonly ended?: Attempt["outcome"];
  readonly by: string;
}

/** Says how a task changes, if it does. It may refuse by throwing. */
export type Decide = (record: TaskRecord, now: number) => Change | undefined;

export function noSuchTask(id: string): BusError {
  return new BusError("not_found", `there is no task ${quote(id)} that you may see: list_tasks shows those there are`);
}

/** Every change to a task goes through here. */
export class Board {
  readonly open: OpenTasks;
  readonly store: TaskStore;
  readonly outbox: Outbox;
  readonly #turns = new Turns();
  readonly #doubtful = new Map<string, TaskKey>();
  /** Each tenant's new tasks that are on their way to disk. */
  readonly #arriving = new Map<string, number>();
  #cancelRecovery: (() => void) | undefined;
  #stopped = false;

  constructor(private readonly parts: Parts) {
    this.open = new OpenTasks(parts);
    this.store = new TaskStore(parts.context.storage.state);
    this.outbox = new Outbox(parts);
  }

  async load(): Promise<void> {
    const now = this.parts.context.clock.now();
    for await (const record of this.store.open()) {
      const { claim } = record;
      if (!claim) this.open.apply(record);
      else {
        const expires = Math.max(claim.lease.expires, now + Math.min(claim.lease.ms, RESTART_GRACE_MS));
        this.open.apply({ ...record, claim: { ...claim, lease: { ...claim.lease, expires } } });
      }
    }
  }

  start(): void {
    this.open.timetable.start((slot) => this.#attend(slot));
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelRecovery?.();
    this.open.preemption.stop();
    await this.open.timetable.stop();
    await this.outbox.stop();
  }

  unfinished(tenant: string): number {
    return this.open.of(tenant).size + (this.#arriving.get(tenant) ?? 0);
  }

  #countArriving(tenant: string, change: number): void {
    this.#arriving.set(tenant, (this.#arriving.get(tenant) ?? 0) + change);
  }

  /** Runs a job between one task's changes. */
  inTurn<Result>(key: TaskKey, job: () => Promise<Result>): Promise<Result> {
    return this.#turns.take(
      key.id,
      this.#doubtful.size === 0 && !this.#turns.isTaken(key.id)
        ? job
        : async () => {
            if (this.#doubtful.has(key.id)) await this.#recover(this.#doubtful.get(key.id) as TaskKey);
            return job();
          },
    );
  }

  async record(key: TaskKey): Promise<TaskRecord | undefined> {
    return this.open.slot(key)?.record ?? this.store.record(key);
  }

  async #whole(key: TaskKey): Promise<WholeTask> {
    const record = this.open.slot(key)?.record ?? (await this.store.record(key));
    const task = record && (await this.store.whole(record));
    if (!task) throw noSuchTask(key.id);
    return task;
  }

  /** A task as it is once the changes under way are stored. */
  read(key: TaskKey): Promise<Outcome> {
    return this.change(key, () => undefined);
  }

  async create(change: Change, body: string): Promise<Outcome> {
    return this.#told(await this.inTurn(change.record, () => this.#commit(undefined, change, body)));
  }

  async change(key: TaskKey, decide: Decide): Promise<Outcome> {
    const committed = await this.inTurn(key, async () => {
      const task = await this.#whole(key);
      const change = decide(task.record, this.parts.context.clock.now());
      if (change) return this.#commit(task.record, change, task.body);
      return { outcome: { ...task, json: taskJson(task), changed: false } };
    });
    return this.#told(committed);
  }

  /** A caller waits for its change to be told, but the task's next change need not. */
  #told({ outcome, telling }: { outcome: Outcome; telling?: Promise<void> }): Outcome | Promise<Outcome> {
    return telling ? telling.then(() => outcome) : outcome;
  }

  async #commit(
    before: TaskRecord | undefined,
    { record: given, signal, result, by = RESERVED_SENDER, stateWrites = [] }: Change,
    body: string,
  ): Promise<{ outcome: Outcome; telling?: Promise<void> }> {
    const { events } = this.parts.context;
    const record = signal === "failed" && !given.origin ? { ...given, letter: timeOrderedId(given.updated) } : given;
    const task = { record, body, result };
    const json = taskJson(task);
    let rows: Row[];
    if (!before) this.#countArriving(record.tenant, 1);
    try {
      const writes = [...taskWrites(before, task), ...stateWrites];
      rows = await this.outbox.commit(writes, signal ? errandsFor(before, task, json, signal) : []);
    } catch (error) {
      this.#doubt(record);
      throw error;
    } finally {
      // In the tick in which it is filed, or it would count twice.
      if (!before) this.#countArriving(record.tenant, -1);
    }
    const telling = rows.length > 0 ? this.outbox.run(rows) : undefined;
    this.open.apply(record);
    if (signal) {
      const { tenant, id, topic, priority, dispatcher, worker, attempt, state, updated } = record;
      const [from, after_ms] = [before?.state, Math.max(0, updated - (before?.updated ?? updated))];
      const ended = before?.claim && !record.claim ? record.past?.at(-1)?.shown.outcome : undefined;
      events.emit("task", {
        tenant,
        id,
        topic,
        priority,
        dispatcher,
        worker,
        attempt,
        signal,
        from,
        state,
        after_ms,
        ended,
        by,
      });
    }
    return { outcome: { record, body, result, json, changed: true }, telling };
  }

  /** Returns a task that was taken from the queue or the timetable and then not changed. */
  putBack(slot: Slot): void {
    if (!this.#doubtful.has(slot.record.id)) this.open.file(slot);
  }

  async #attend(slot: Slot): Promise<void> {
    if (hasEnded(slot.record.state)) return;
    try {
      const { changed } = await this.change(slot.record, (record, now) => {
        if (record.claim) return isLive(record.claim.lease, now) ? undefined : leaseExpired(record, now);
        return !hasEnded(record.state) && !record.deadline && record.claimBy <= now ? overdue(record) : undefined;
      });
      if (!changed) this.putBack(slot);
    } catch (error) {
      this.#doubt(slot.record);
      throw error;
    }
  }

  #doubt({ tenant, id }: TaskKey): void {
    const slot = this.open.slot({ tenant, id });
    if (slot) this.open.withdraw(slot);
    this.#doubtful.set(id, { tenant, id });
    this.#scheduleRecovery();
  }

  #scheduleRecovery(): void {
    if (this.#stopped || this.#doubtful.size === 0) return;
    this.#cancelRecovery ??= this.parts.context.clock.after(RECOVERY_MS, async () => {
      await this.clearDoubts().catch(() => {});
      this.#cancelRecovery = undefined;
      this.#scheduleRecovery();
    });
  }

  get hasDoubts(): boolean {
    return this.#doubtful.size > 0;
  }

  /** Reads each doubtful task again. */
  async clearDoubts(): Promise<void> {
    await Promise.all([...this.#doubtful.values()].map((key) => this.inTurn(key, async () => {})));
  }

  async #recover(key: TaskKey): Promise<void> {
    const record = await this.store.record(key);
    this.#doubtful.delete(key.id);
    if (record) this.open.apply(record);
  }
}

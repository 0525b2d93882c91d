import { MINUTE } from "@agentbus/protocol";
import type { Context } from "../context.ts";
import { Heap } from "./heap.ts";
import type { Slot } from "./record.ts";

const BATCH = 200;

/** When each task next needs the hub's attention. One timer serves them all. */
export class Timetable {
  readonly #slots = new Heap<"duePlace", Slot>("duePlace", (left, right) => left.due < right.due);
  #armed: { due: number; cancel(): void } | undefined;
  #running: Promise<void> = Promise.resolve();
  #attend: ((slot: Slot) => Promise<unknown>) | undefined;

  constructor(private readonly context: Context) {}

  start(attend: (slot: Slot) => Promise<unknown>): void {
    this.#attend = attend;
    this.#arm();
  }

  set(slot: Slot, due: number): void {
    if (due === Number.POSITIVE_INFINITY) return void this.#slots.delete(slot);
    slot.due = due;
    this.#slots.put(slot);
    this.#arm();
  }

  delete(slot: Slot): void {
    this.#slots.delete(slot);
  }

  #arm(): void {
    const { clock } = this.context;
    const first = this.#slots.first;
    if (!first || !this.#attend || (this.#armed && this.#armed.due <= first.due)) return;
    this.#armed?.cancel();
    // Timers do not follow the wall clock through a jump or a laptop's sleep, so none is set far ahead.
    const cancel = clock.after(Math.min(Math.max(first.due - clock.now(), 0), MINUTE), async () => {
      await this.run();
      if (this.#armed?.cancel === cancel) this.#armed = undefined;
      this.#arm();
    });
    this.#armed = { due: first.due, cancel };
  }

  #takeDue(): Slot[] {
    const now = this.context.clock.now();
    const due: Slot[] = [];
    for (let slot = this.#slots.first; slot && slot.due <= now && due.length < BATCH; slot = this.#slots.first) {
      this.#slots.delete(slot);
      due.push(slot);
    }
    return due;
  }

  /** Attends to all that is due, after any round that is under way. */
  run(): Promise<void> {
    const report = (error: unknown): unknown => this.context.events.emit("fault", { during: "watching a task", error });
    this.#running = this.#running.then(async () => {
      for (let due = this.#takeDue(); due.length > 0 && this.#attend; due = this.#takeDue()) {
        await Promise.all(due.map((slot) => this.#attend?.(slot).catch(report)));
      }
    });
    return this.#running;
  }

  stop(): Promise<void> {
    this.#attend = undefined;
    this.#armed?.cancel();
    return this.#running;
  }
}

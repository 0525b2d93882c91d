import { MINUTE } from "@agentbus/protocol";
import type { Context } from "./context.ts";

const INTERVAL_MS = MINUTE;

/** Runs the upkeep jobs in turn, once a minute. One that fails is reported, and stops no other. */
export class Reaper {
  readonly #jobs = new Map<string, () => unknown>();
  #running: Promise<void> = Promise.resolve();
  #cancelTimer: (() => void) | undefined;
  #stopped = false;

  constructor(private readonly context: Context) {}

  /** `name` says what the job does, such as "expiring mail". */
  add(name: string, job: () => unknown): void {
    this.#jobs.set(name, job);
  }

  start(): void {
    this.#cancelTimer = this.context.clock.after(INTERVAL_MS, async () => {
      await this.run();
      if (!this.#stopped) this.start();
    });
  }

  /** Runs every job once, after any round that is under way. */
  run(): Promise<void> {
    this.#running = this.#running.then(async () => {
      for (const [during, job] of this.#jobs) {
        try {
          if (!this.#stopped) await job();
        } catch (error) {
          this.context.events.emit("fault", { during, error });
        }
      }
    });
    return this.#running;
  }

  stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelTimer?.();
    return this.#running;
  }
}

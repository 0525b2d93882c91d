import { BusError } from "@agentbus/protocol";

const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 1000;

export function isTransient(error: unknown): boolean {
  return error instanceof BusError && error.code === "unavailable";
}

/** One pause that all of a client's calls share, so that those which failed together go out again in their order. */
export class Backoff {
  /** Set while calls must wait. */
  pause: Promise<void> | undefined;
  #nextMs = FIRST_PAUSE_MS;
  #end: (() => void) | undefined;

  failed(): void {
    this.pause ??= new Promise((resolve) => {
      // The spread keeps many clients from returning to a restarted hub at the same instant.
      const timer = setTimeout(() => this.#end?.(), this.#nextMs * (0.5 + Math.random() / 2));
      this.#nextMs = Math.min(this.#nextMs * 2, LONGEST_PAUSE_MS);
      this.#end = () => {
        clearTimeout(timer);
        this.pause = undefined;
        resolve();
      };
    });
  }

  succeeded(): void {
    this.#nextMs = FIRST_PAUSE_MS;
  }

  cutShort(): void {
    this.#end?.();
  }
}

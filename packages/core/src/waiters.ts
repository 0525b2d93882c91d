import type { Context } from "./context.ts";
import { getOrAdd } from "./get-or-add.ts";

export interface WaitOptions {
  /** Look again whenever one of these is woken. */
  keys: readonly string[];
  /** Cut to the hub's limit: a caller cannot know that, and loses nothing by calling again. */
  ms: number;
  signal: AbortSignal | undefined;
}

/** Long polls. A waiting call costs one timer and no polling. */
export class Waiters {
  readonly #byKey = new Map<string, Set<() => void>>();
  #stopping = false;

  constructor(private readonly context: Context) {}

  wake(key: string): void {
    const waiting = this.#byKey.get(key);
    if (waiting) for (const wake of waiting) wake();
  }

  /** Ends every wait, now and from now on. */
  stop(): void {
    this.#stopping = true;
    for (const key of this.#byKey.keys()) this.wake(key);
  }

  /** Looks until what it sees is `enough`, the time is up, or the call is cancelled, and gives the last sight. */
  async until<Seen>(
    look: () => Promise<Seen>,
    enough: (seen: Seen) => boolean,
    { keys, ms, signal }: WaitOptions,
  ): Promise<Seen> {
    if (ms === 0) return look();
    const { clock, limits } = this.context;
    let [woken, over] = [false, false];
    let resume: (() => void) | undefined;
    const wake = (): void => {
      woken = true;
      resume?.();
    };
    const end = (): void => {
      over = true;
      resume?.();
    };
    // Listening starts before the first look, so that nothing can arrive unnoticed between the two.
    for (const key of keys) getOrAdd(this.#byKey, key, () => new Set()).add(wake);
    let cancelTimer: (() => void) | undefined;
    const deadline = clock.now() + Math.min(ms, limits.wait_ms);
    try {
      for (;;) {
        woken = false;
        const seen = await look();
        if (enough(seen) || over || this.#stopping || signal?.aborted || clock.now() >= deadline) return seen;
        if (!cancelTimer) {
          cancelTimer = clock.after(deadline - clock.now(), end);
          signal?.addEventListener("abort", end);
        }
        if (!woken) {
          await new Promise<void>((resolve) => {
            resume = resolve;
          });
        }
        if (!woken) return seen;
      }
    } finally {
      cancelTimer?.();
      if (cancelTimer) signal?.removeEventListener("abort", end);
      for (const key of keys) {
        const waiting = this.#byKey.get(key);
        if (waiting?.delete(wake) && waiting.size === 0) this.#byKey.delete(key);
      }
    }
  }
}

import type { Context } from "./context.ts";

export interface WaitOptions {
  /** Look again whenever one of these is woken. */
  keys: readonly string[];
  /** Cut to the hub's limit: a caller cannot know that, and loses nothing by calling again. */
  ms: number;
  signal: AbortSignal | undefined;
}

/** One waiting call. A hub may hold one for each agent, so it is an object and not a handful of closures. */
class Wait {
  isWoken = false;
  isOver = false;
  #resume: (() => void) | undefined;

  wake(): void {
    this.isWoken = true;
    this.#resume?.();
  }

  end(): void {
    this.isOver = true;
    this.#resume?.();
  }

  change(): Promise<void> {
    return new Promise((resolve) => {
      this.#resume = resolve;
    });
  }
}

/** Long polls. A waiting call costs one timer and no polling. */
export class Waiters {
  /** Nearly every key has one wait, which is spared a set. */
  readonly #byKey = new Map<string, Wait | Set<Wait>>();
  #stopping = false;

  constructor(private readonly context: Context) {}

  wake(key: string): void {
    const waiting = this.#byKey.get(key);
    if (waiting instanceof Wait) waiting.wake();
    else if (waiting) for (const wait of waiting) wait.wake();
  }

  /** Ends every wait, now and from now on. */
  stop(): void {
    this.#stopping = true;
    for (const key of this.#byKey.keys()) this.wake(key);
  }

  #add(key: string, wait: Wait): void {
    const waiting = this.#byKey.get(key);
    if (waiting instanceof Set) waiting.add(wait);
    else this.#byKey.set(key, waiting ? new Set([waiting, wait]) : wait);
  }

  #delete(key: string, wait: Wait): void {
    const waiting = this.#byKey.get(key);
    if (waiting instanceof Set) waiting.delete(wait);
    if (waiting === wait || (waiting instanceof Set && waiting.size === 0)) this.#byKey.delete(key);
  }

  /** Looks until what it sees is `enough`, the time is up, or the call is cancelled, and gives the last sight. */
  async until<Seen>(
    look: () => Promise<Seen>,
    enough: (seen: Seen) => boolean,
    { keys, ms, signal }: WaitOptions,
  ): Promise<Seen> {
    if (ms === 0) return look();
    const { clock, limits } = this.context;
    const wait = new Wait();
    const end = wait.end.bind(wait);
    // Listening starts before the first look, so that nothing can arrive unnoticed between the two.
    for (const key of keys) this.#add(key, wait);
    let cancelTimer: (() => void) | undefined;
    const deadline = clock.now() + Math.min(ms, limits.wait_ms);
    try {
      for (;;) {
        wait.isWoken = false;
        const seen = await look();
        if (enough(seen) || wait.isOver || this.#stopping || signal?.aborted || clock.now() >= deadline) return seen;
        if (!cancelTimer) {
          cancelTimer = clock.after(deadline - clock.now(), end);
          signal?.addEventListener("abort", end);
        }
        if (!wait.isWoken) await wait.change();
        if (!wait.isWoken) return seen;
      }
    } finally {
      cancelTimer?.();
      if (cancelTimer) signal?.removeEventListener("abort", end);
      for (const key of keys) this.#delete(key, wait);
    }
  }
}

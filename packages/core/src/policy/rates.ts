import type { Rate } from "./rules.ts";

/** Token buckets: each allows a burst of its whole count, and refills evenly over its period. */
export class Rates {
  readonly #buckets = new Map<string, { spent: number; at: number; ms: number }>();

  /** Spends one call, or says in how many milliseconds there will be one to spend. */
  spend(key: string, { count, ms }: Rate, now: number): number | undefined {
    const bucket = this.#buckets.get(key);
    const spent = bucket ? Math.max(0, bucket.spent - (Math.max(0, now - bucket.at) * count) / ms) : 0;
    const over = spent + 1 - count;
    this.#buckets.set(key, { spent: over > 0 ? spent : spent + 1, at: now, ms });
    return over > 0 ? Math.ceil((over * ms) / count) : undefined;
  }

  forgetRefilled(now: number): void {
    for (const [key, { at, ms }] of this.#buckets) if (at + ms <= now) this.#buckets.delete(key);
  }
}

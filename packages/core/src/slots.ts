/** Lets up to `count` jobs that share a key run at once. The others wait, in the order of the calls. */
export class Slots {
  readonly #taken = new Map<string, { running: number; waiting: (() => void)[] }>();

  constructor(private readonly count: number) {}

  /** Resolves once a slot is free, with the function that frees it again. */
  async take(key: string): Promise<() => void> {
    const slots = this.#taken.get(key) ?? { running: 0, waiting: [] };
    this.#taken.set(key, slots);
    if (slots.running < this.count) slots.running++;
    else await new Promise<void>((resolve) => slots.waiting.push(resolve));
    return () => {
      const next = slots.waiting.shift();
      if (next) next();
      else if (--slots.running === 0) this.#taken.delete(key);
    };
  }
}

/** Undoes the steps of a start, the last first. */
export class Shutdown {
  readonly #steps: (() => unknown)[] = [];
  #done: Promise<void> | undefined;

  /** Runs `start`, and if that fails undoes what it had done so far. */
  static async unlessStarted<Started>(start: (shutdown: Shutdown) => Promise<Started>): Promise<Started> {
    const shutdown = new Shutdown();
    try {
      return await start(shutdown);
    } catch (error) {
      await shutdown.run().catch(() => {});
      throw error;
    }
  }

  add(step: () => unknown): void {
    this.#steps.unshift(step);
  }

  /** Runs every step once, however often it is called, and then rejects with the first failure. */
  run(): Promise<void> {
    this.#done ??= (async () => {
      const failures: unknown[] = [];
      for (const step of this.#steps) await (async () => step())().catch((error) => failures.push(error));
      if (failures.length > 0) throw failures[0];
    })();
    return this.#done;
  }
}

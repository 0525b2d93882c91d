/** Runs the jobs that share a key one after another, in the order of the calls. */
export class Turns {
  readonly #last = new Map<string, Promise<unknown>>();

  isTaken(key: string): boolean {
    return this.#last.size > 0 && this.#last.has(key);
  }

  take<Result>(key: string, job: () => Promise<Result>): Promise<Result> {
    const result = this.#last.get(key)?.then(job) ?? job();
    const release = (): void => {
      if (this.#last.get(key) === done) this.#last.delete(key);
    };
    const done = result.then(release, release);
    this.#last.set(key, done);
    return result;
  }
}

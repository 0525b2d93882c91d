/** A clock that stands still until a test moves it. It starts at the real time, which brokers also go by. */
export class ManualClock {
  #now = Date.now();
  #timers = new Set<{ due: number; callback: () => void }>();

  now = () => this.#now;

  after(ms: number, callback: () => void) {
    const timer = { due: this.#now + ms, callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Jumps ahead (or back), and fires the timers that are then due, the earliest first. */
  advance(ms: number) {
    this.#now += ms;
    const due = [...this.#timers].filter((timer) => timer.due <= this.#now).sort((a, b) => a.due - b.due);
    for (const timer of due) if (this.#timers.delete(timer)) timer.callback();
  }
}

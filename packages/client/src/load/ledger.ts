const STALL_MS = 20_000;

/** Tracks which reader has had which message, so that a loss fails the run and a repeat is not counted. */
export class Ledger {
  private issued = 0;
  private delivered = 0;
  private seen: Uint8Array;
  private waiters: { backlog: number; resolve(): void }[] = [];

  constructor(
    private readonly readers: number,
    private readonly stallMs = STALL_MS,
  ) {
    this.seen = new Uint8Array(1024 * readers);
  }

  /** Distinct deliveries so far, over all readers. */
  get deliveries(): number {
    return this.delivered;
  }

  /** Messages issued and not yet received, averaged over the readers. */
  get backlog(): number {
    return this.issued - this.delivered / this.readers;
  }

  /** The index for the next message, which every reader is now owed. */
  issue(): number {
    if (this.issued * this.readers === this.seen.length) {
      const larger = new Uint8Array(this.seen.length * 2);
      larger.set(this.seen);
      this.seen = larger;
    }
    return this.issued++;
  }

  receive(reader: number, index: number): void {
    if (!(index >= 0 && index < this.issued)) throw new Error(`Received message ${index}, which was never sent.`);
    const slot = index * this.readers + reader;
    if (this.seen[slot]) return;
    this.seen[slot] = 1;
    this.delivered++;
    while (this.waiters[0] && this.backlog <= this.waiters[0].backlog) this.waiters.shift()?.resolve();
  }

  /** Resolves when the backlog is down to this. Waiters are served in order. */
  async fallsTo(backlog: number): Promise<void> {
    if (this.backlog > backlog) await new Promise<void>((resolve) => this.waiters.push({ backlog, resolve }));
  }

  /** Awaits `work` and then every delivery that is owed. Fails if deliveries stop short. */
  async settle(work: Promise<unknown>): Promise<void> {
    let watchdog: NodeJS.Timeout | undefined;
    const stalled = new Promise<never>((_, reject) => {
      let before = this.delivered;
      watchdog = setInterval(() => {
        const owed = this.issued * this.readers;
        if (this.delivered === before) reject(new Error(`${owed - before} of ${owed} deliveries never arrived.`));
        before = this.delivered;
      }, this.stallMs);
    });
    try {
      await Promise.race([work.then(() => this.fallsTo(0)), stalled]);
    } finally {
      clearInterval(watchdog);
    }
  }
}

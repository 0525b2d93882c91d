import { SECOND } from "@agentbus/protocol";
import { MAX_RELAYED } from "@agentbus/protocol/actions";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 10 * SECOND;

/**
 * How much one of a link's loops takes on, and how long it rests after a setback. Pauses are in real time, as the
 * network is, whatever the hub's clock says.
 */
export class Pace {
  /** The most messages in the next batch. */
  limit = MAX_RELAYED;
  #pauseMs = FIRST_PAUSE_MS;
  #endPause: (() => void) | undefined;
  #isBackingOff = false;

  constructor(private readonly stopped: AbortSignal) {}

  succeeded(): void {
    this.#pauseMs = FIRST_PAUSE_MS;
    this.limit = Math.min(this.limit * 2, MAX_RELAYED);
  }

  /** For when the last batch, of `size` messages, was too much for the line or the peer. */
  shrink(size = this.limit): void {
    this.limit = Math.ceil(size / 4);
  }

  /** Rests for longer after each failure in a row, or until `resume`. */
  async backOff(): Promise<void> {
    // The spread keeps a restarted hub's peers from all returning at the same instant.
    const ms = this.#pauseMs * (0.5 + Math.random() / 2);
    this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS);
    this.#isBackingOff = true;
    await this.rest(ms);
    this.#isBackingOff = false;
  }

  /** Rests as a `retry` asks, though not for so long that a changed policy would go unnoticed. */
  obey(retryAfterMs: number | undefined): Promise<void> {
    return retryAfterMs ? this.rest(Math.min(retryAfterMs, LONGEST_PAUSE_MS)) : this.backOff();
  }

  /** Ends a back-off, because there is a sign of life from the peer. */
  resume(): void {
    if (this.#isBackingOff) this.#endPause?.();
  }

  async rest(ms: number): Promise<void> {
    if (this.stopped.aborted) return;
    await new Promise<void>((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        this.stopped.removeEventListener("abort", end);
        resolve();
      };
      const timer = setTimeout(end, ms);
      this.stopped.addEventListener("abort", end);
      this.#endPause = end;
    });
  }
}

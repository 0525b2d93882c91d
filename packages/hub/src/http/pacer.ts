import { KIB } from "@agentbus/protocol";

const TURN_BYTES = 128 * KIB;

/**
 * Spreads a flood of frames over turns of the event loop. A frame that waits is a buffer outside the heap, whereas a
 * thousand parsed calls outlive the young generation. And between turns commits finish and readers get served.
 */
export class Pacer {
  readonly #waiting: { bytes: number; start: () => void }[] = [];
  #spent = 0;
  #turnScheduled = false;

  /** Runs `start` now if this turn has room for it. With `inLine`, never ahead of what is already waiting. */
  admit(bytes: number, inLine: boolean, start: () => void): void {
    const isSlight = !inLine && bytes < KIB / 2;
    if (isSlight || (this.#waiting.length === 0 && this.#spent < TURN_BYTES)) this.#run(bytes, start);
    else this.#waiting.push({ bytes, start });
  }

  #run(bytes: number, start: () => void): void {
    this.#spent += bytes;
    start();
    if (this.#turnScheduled) return;
    this.#turnScheduled = true;
    setImmediate(this.#nextTurn);
  }

  readonly #nextTurn = (): void => {
    this.#turnScheduled = false;
    this.#spent = 0;
    while (this.#spent < TURN_BYTES) {
      const next = this.#waiting.shift();
      if (!next) return;
      this.#run(next.bytes, next.start);
    }
  };
}

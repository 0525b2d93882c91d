/** One mailbox's unacknowledged positions, ascending. */
export class PositionQueue {
  #positions: number[] = [];
  #head = 0;

  get length(): number {
    return this.#positions.length - this.#head;
  }

  push(position: number): void {
    this.#positions.push(position);
  }

  /** Up to `limit` positions from the head, or from behind `after`. */
  slice(after: number | undefined, limit: number): number[] {
    const start = after === undefined ? this.#head : this.#firstBehind(after);
    return this.#positions.slice(start, start + limit);
  }

  /** Removes and returns the positions up to and including `last`. */
  removeThrough(last: number): number[] {
    const end = this.#firstBehind(last);
    const removed = this.#positions.slice(this.#head, end);
    this.#head = end;
    if (this.#head * 2 >= this.#positions.length) {
      this.#positions = this.#positions.slice(this.#head);
      this.#head = 0;
    }
    return removed;
  }

  #firstBehind(position: number): number {
    let [low, high] = [this.#head, this.#positions.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#positions[middle] as number) <= position) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

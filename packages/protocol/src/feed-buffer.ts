import type { FeedItem } from "./wire.ts";

/** Holds a live feed for a listener that may be slower than it. What it has no room for, it counts. */
export class FeedBuffer<Message> {
  #items: FeedItem<Message>[] = [];
  #size = 0;
  #dropped = 0;
  #ending: { error?: unknown } | undefined;
  #resume: (() => void) | undefined;

  constructor(private readonly room: { items: number; size?: number }) {}

  push(item: FeedItem<Message>, size = 0): void {
    if (this.#items.length >= this.room.items || this.#size >= (this.room.size ?? Number.POSITIVE_INFINITY)) {
      this.#dropped += "dropped" in item ? item.dropped : 1;
    } else {
      this.#items.push(item);
      this.#size += size;
    }
    this.#resume?.();
  }

  /** The listener gets what is held, and then the error if there is one. */
  end(error?: unknown): void {
    this.#ending ??= { error };
    this.#resume?.();
  }

  async *batches(): AsyncGenerator<FeedItem<Message>[]> {
    while (this.#items.length > 0 || !this.#ending) {
      if (this.#items.length === 0) {
        await new Promise<void>((resolve) => {
          this.#resume = resolve;
        });
        continue;
      }
      const batch = this.#dropped > 0 ? [...this.#items, { dropped: this.#dropped }] : this.#items;
      [this.#items, this.#size, this.#dropped] = [[], 0, 0];
      yield batch;
    }
    if (this.#ending.error) throw this.#ending.error;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<FeedItem<Message>> {
    for await (const batch of this.batches()) yield* batch;
  }
}

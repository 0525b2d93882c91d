import type { FeedItem, Message } from "@agentbus/protocol";

const HELD_ITEMS = 10_000;

/** Hands a live feed to a loop that may be slower than it. Like the hub, it counts what it cannot hold. */
export class FeedQueue implements AsyncIterable<FeedItem<Message>> {
  #items: FeedItem<Message>[] = [];
  #dropped = 0;
  #ending: { error?: unknown } | undefined;
  #resume: (() => void) | undefined;

  push(items: readonly FeedItem<Message>[]): void {
    for (const item of items) {
      if (this.#items.length < HELD_ITEMS) this.#items.push(item);
      else this.#dropped += "dropped" in item ? item.dropped : 1;
    }
    this.#resume?.();
  }

  end(error?: unknown): void {
    this.#ending ??= { error };
    this.#resume?.();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<FeedItem<Message>> {
    while (this.#items.length > 0 || !this.#ending) {
      if (this.#items.length === 0) {
        await new Promise<void>((resolve) => {
          this.#resume = resolve;
        });
      }
      const items = this.#dropped > 0 ? [...this.#items, { dropped: this.#dropped }] : this.#items;
      [this.#items, this.#dropped] = [[], 0];
      yield* items;
    }
    if (this.#ending.error) throw this.#ending.error;
  }
}

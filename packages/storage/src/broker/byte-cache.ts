/** Values under keys, within a total size. Those that were set longest ago go first. */
export class ByteCache<Key, Value> {
  readonly #items = new Map<Key, { value: Value | undefined; bytes: number }>();
  #bytes = 0;

  /** `onEvict` hears of what is pushed out, and not of what is deleted or replaced. */
  constructor(
    private readonly maxBytes: number,
    private readonly onEvict?: (key: Key) => void,
  ) {}

  get(key: Key): Value | undefined {
    return this.#items.get(key)?.value;
  }

  /** Adds a value, or notes its new size, and makes it the newest. It stays even if it alone is over the limit. */
  set(key: Key, value: Value, bytes: number): void {
    this.delete(key);
    this.#items.set(key, { value, bytes });
    this.#bytes += bytes;
    if (this.#bytes <= this.maxBytes) return;
    for (const oldest of this.#items.keys()) {
      if (this.#bytes <= this.maxBytes || oldest === key) return;
      this.delete(oldest);
      this.onEvict?.(oldest);
    }
  }

  delete(key: Key): void {
    const item = this.#items.get(key);
    if (!item) return;
    this.#items.delete(key);
    this.#bytes -= item.bytes;
    // A Map's outgrown tables keep their values until a full collection.
    item.value = undefined;
  }
}

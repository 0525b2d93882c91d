/** A binary heap from which any item can be removed, because each item keeps its own place under `placeKey`. */
export class Heap<Key extends string, Item extends Record<Key, number>> {
  readonly #items: Item[] = [];

  constructor(
    private readonly placeKey: Key,
    private readonly precedes: (left: Item, right: Item) => boolean,
  ) {}

  get first(): Item | undefined {
    return this.#items[0];
  }

  has(item: Item): boolean {
    const place = item[this.placeKey];
    return place >= 0 && this.#items[place] === item;
  }

  /** Adds an item, or moves one whose order has changed. */
  put(item: Item): void {
    this.#settle(item, this.has(item) ? item[this.placeKey] : this.#items.length);
  }

  delete(item: Item): void {
    if (!this.has(item)) return;
    const last = this.#items.pop() as Item;
    if (last !== item) this.#settle(last, item[this.placeKey]);
  }

  /** Visits items from the top down. Once `visit` returns false, the items beneath that one are left out. */
  explore(visit: (item: Item) => boolean, place = 0): void {
    const item = this.#items[place];
    if (!item || !visit(item)) return;
    this.explore(visit, 2 * place + 1);
    this.explore(visit, 2 * place + 2);
  }

  #settle(item: Item, from: number): void {
    const items = this.#items;
    let place = from;
    while (place > 0 && this.precedes(item, items[(place - 1) >> 1] as Item)) {
      place = this.#move((place - 1) >> 1, place);
    }
    for (let child = 2 * place + 1; child < items.length; child = 2 * place + 1) {
      if (child + 1 < items.length && this.precedes(items[child + 1] as Item, items[child] as Item)) child++;
      if (!this.precedes(items[child] as Item, item)) break;
      place = this.#move(child, place);
    }
    this.#set(place, item);
  }

  #move(from: number, to: number): number {
    this.#set(to, this.#items[from] as Item);
    return from;
  }

  #set(place: number, item: Item): void {
    this.#items[place] = item;
    (item as Record<Key, number>)[this.placeKey] = place;
  }
}

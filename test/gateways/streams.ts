/** Reads an endless stream one item at a time. */
export function reader<Item>(items: AsyncIterable<Item>) {
  const iterator = items[Symbol.asyncIterator]();
  return async () => (await iterator.next()).value as Item;
}

export const BIG = "9007199254740993";
export const TASK = "swarm.dev.cluster.coder.review";

/** A feed that ends with what `check` throws, before any batch that comes after that is passed on. */
export async function* checkedFeed<Batch>(feed: AsyncIterable<Batch>, check: () => void): AsyncGenerator<Batch> {
  for await (const batch of feed) {
    check();
    yield batch;
  }
}

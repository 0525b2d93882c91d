interface Page<Item> {
  readonly items: Item[];
  /** Where the following page starts, if there may be one. */
  readonly next?: string;
}

/** Follows a list's pages from `start` until it has `limit` items. A page may be short, or empty. */
export async function gathered<Item>(
  read: (position: { after?: string; limit: number }) => Promise<Page<Item>>,
  limit: number,
  start?: string,
): Promise<Page<Item>> {
  const items: Item[] = [];
  let next = start;
  do {
    const page = await read({ after: next, limit: limit - items.length });
    items.push(...page.items);
    next = page.next;
  } while (next && items.length < limit);
  return { items, next };
}

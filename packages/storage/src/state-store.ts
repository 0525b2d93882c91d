export interface StateWrite {
  readonly key: string;
  /** `null` deletes the key. */
  readonly value: string | null;
  /** When the key stops existing, by the hub's clock. */
  readonly expires?: number;
}

export type StateRow = [key: string, value: string];

/** Small records under ordered keys. Failures reject with a `BusError` whose code is `unavailable`. */
export interface StateStore {
  /** The value of each key. It shows every write that has resolved. */
  get(keys: readonly string[]): Promise<(string | undefined)[]>;

  /** Up to `limit` rows whose keys start with `prefix` and sort after the key `after`, in byte order. */
  scan(prefix: string, options: { after?: string; limit: number }): Promise<StateRow[]>;

  /** Stores all of the writes or none, durably, and in the order of the calls. */
  write(writes: readonly StateWrite[]): Promise<void>;

  /** Frees the space of expired keys. They are invisible whether or not this has run. */
  sweep(): Promise<void>;

  close(): Promise<void>;
}

const SCAN_PAGE = 500;

/** Every row under `prefix`, fetched a page at a time. */
export async function* scanAll(
  state: StateStore,
  prefix: string,
  { after, pageSize = SCAN_PAGE }: { after?: string; pageSize?: number } = {},
): AsyncGenerator<StateRow> {
  for (let last = after; ; ) {
    const rows = await state.scan(prefix, { after: last, limit: pageSize });
    yield* rows;
    if (rows.length < pageSize) return;
    last = rows.at(-1)?.[0];
  }
}

/** The value of `key`, which is first stored from `create` if there is none. */
export async function getOrCreate(state: StateStore, key: string, create: () => string): Promise<string> {
  const [stored] = await state.get([key]);
  if (stored !== undefined) return stored;
  const value = create();
  await state.write([{ key, value }]);
  return value;
}

/** The part of a store under `prefix`, as a store of its own. */
export function prefixed(state: StateStore, prefix: string): StateStore {
  return {
    get: (keys) => state.get(keys.map((key) => prefix + key)),
    async scan(start, { after, limit }) {
      const rows = await state.scan(prefix + start, { after: after && prefix + after, limit });
      return rows.map(([key, value]) => [key.slice(prefix.length), value]);
    },
    write: (writes) => state.write(writes.map(({ key, value, expires }) => ({ key: prefix + key, value, expires }))),
    sweep: () => state.sweep(),
    close: () => state.close(),
  };
}

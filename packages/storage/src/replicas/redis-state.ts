import type { Clock } from "@agentbus/protocol";
import type { StateRow, StateStore, StateWrite } from "../state-store.ts";
import type { SiteKeys } from "./scripts.ts";
import type { SiteConnection } from "./site-connection.ts";

/** Lua passes about 8,000 words to one command at most. */
const ROWS_PER_COMMAND = 1000;
const LAST_CHARACTER = "\u{10ffff}";

type Command = { name: string; key: string; wordsPerRow: number; words: (string | number)[] };

/** The commands that make these writes, each for many rows, as the `write` script takes them. */
function commandsFor(writes: Iterable<StateWrite>, [, rows, order, expiry]: SiteKeys): (string | number)[] {
  const command = (name: string, key: string, wordsPerRow: number): Command => ({ name, key, wordsPerRow, words: [] });
  const [put, list, expire] = [command("HSET", rows, 2), command("ZADD", order, 2), command("ZADD", expiry, 2)];
  const [remove, unlist, keep] = [command("HDEL", rows, 1), command("ZREM", order, 1), command("ZREM", expiry, 1)];
  for (const { key, value, expires } of writes) {
    if (value === null) for (const { words } of [remove, unlist, keep]) words.push(key);
    else {
      put.words.push(key, `${expires ?? ""}|${value}`);
      list.words.push(0, key);
      if (expires === undefined) keep.words.push(key);
      else expire.words.push(expires, key);
    }
  }
  const all: (string | number)[] = [];
  // A full Redis judges a script by its first command. One that deletes anything goes through, so space can be freed.
  for (const { name, key, wordsPerRow, words } of [remove, put, list, expire, unlist, keep]) {
    for (let start = 0; start < words.length; start += ROWS_PER_COMMAND * wordsPerRow) {
      const part = words.slice(start, start + ROWS_PER_COMMAND * wordsPerRow);
      all.push(part.length + 2, name, key, ...part);
    }
  }
  return all;
}

/** The state store of a lease's holder. Redis refuses its writes once another replica has the lease. */
export class RedisState implements StateStore {
  /** All writes that arrive while one batch is on its way form the next. The last write to a key stands. */
  #gathering: { writes: Map<string, StateWrite>; stored: Promise<void> } | undefined;
  #sending: Promise<unknown> = Promise.resolve();
  /** The reads of one tick share a command. */
  #reading: { keys: string[]; rows: Promise<(string | null)[]> } | undefined;

  constructor(
    private readonly connection: SiteConnection,
    private readonly token: string,
    private readonly clock: Clock,
  ) {}

  async get(keys: readonly string[]): Promise<(string | undefined)[]> {
    if (keys.length === 0) return [];
    this.#reading ??= this.#nextRead();
    const { keys: asked, rows } = this.#reading;
    const first = asked.length;
    for (const key of keys) asked.push(key);
    return (await rows).slice(first, first + keys.length).map((row) => this.#live("", row)?.value);
  }

  #nextRead(): { keys: string[]; rows: Promise<(string | null)[]> } {
    const keys: string[] = [];
    const rows = new Promise((resolve) => process.nextTick(resolve)).then(() => {
      this.#reading = undefined;
      return this.connection.call((client) => client.call("HMGET", [this.connection.keys[1], ...keys]));
    });
    return { keys, rows: rows as Promise<(string | null)[]> };
  }

  #live(key: string, row: string | null | undefined): (StateWrite & { value: string }) | undefined {
    if (!row) return undefined;
    const bar = row.indexOf("|");
    const expires = bar === 0 ? undefined : Number(row.slice(0, bar));
    return expires !== undefined && expires <= this.clock.now()
      ? undefined
      : { key, value: row.slice(bar + 1), expires };
  }

  async scan(prefix: string, options: { after?: string; limit: number }): Promise<StateRow[]> {
    return (await this.rows(prefix, options)).map(({ key, value }) => [key, value as string]);
  }

  /** `scan`, with each row's expiry. */
  async rows(prefix: string, { after = "", limit }: { after?: string; limit: number }): Promise<StateWrite[]> {
    const found: StateWrite[] = [];
    let from = Buffer.compare(Buffer.from(after), Buffer.from(prefix)) < 0 ? `[${prefix}` : `(${after}`;
    for (let page = Math.min(limit, ROWS_PER_COMMAND); found.length < limit; page = ROWS_PER_COMMAND) {
      const [keys, rows] = await this.connection.run<[string[], string[]]>("scan", [
        from,
        `(${prefix}${LAST_CHARACTER}`,
        page,
      ]);
      found.push(...keys.flatMap((key, index) => this.#live(key, rows[index]) ?? []));
      if (keys.length < page) break;
      from = `(${keys.at(-1)}`;
    }
    return found.slice(0, limit);
  }

  write(writes: readonly StateWrite[]): Promise<void> {
    if (!this.#gathering) {
      const batch = new Map<string, StateWrite>();
      const stored = this.#sending.then(async () => {
        await new Promise((resolve) => process.nextTick(resolve));
        this.#gathering = undefined;
        await this.connection.store("write", [this.token, ...commandsFor(batch.values(), this.connection.keys)]);
      });
      this.#gathering = { writes: batch, stored };
      this.#sending = stored.catch(() => {});
    }
    for (const write of writes) this.#gathering.writes.set(write.key, write);
    return this.#gathering.stored;
  }

  async sweep(): Promise<void> {
    const words = [this.token, this.clock.now(), ROWS_PER_COMMAND];
    while ((await this.connection.run<number>("sweep", words)) === ROWS_PER_COMMAND);
  }

  /** The connection is the lease's, and stays open. */
  async close(): Promise<void> {
    await this.#sending;
  }
}

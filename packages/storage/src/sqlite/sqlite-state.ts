import type { Clock } from "@agentbus/protocol";
import type { Statement } from "better-sqlite3";
import type { StateRow, StateStore, StateWrite } from "../state-store.ts";
import type { Database } from "./database.ts";
import { reclaim } from "./reclaim.ts";

const SWEEP_ROWS = 5000;
const LAST_CHARACTER = "\u{10ffff}";

export class SqliteState implements StateStore {
  readonly #getAll: (keys: readonly string[], now: number) => (string | undefined)[];
  readonly #scan: Statement<[{ from: string; after: string; end: string; now: number; limit: number }], StateRow>;

  constructor(
    private readonly database: Database,
    private readonly clock: Clock,
  ) {
    const { sql } = database;
    const get = sql
      .prepare<[string, number], string>("SELECT value FROM state WHERE key = ? AND (expires IS NULL OR expires > ?)")
      .pluck();
    this.#getAll = (keys, now) => database.use(() => keys.map((key) => get.get(key, now)));
    this.#scan = sql
      .prepare<[object], StateRow>(`
        SELECT key, value FROM state
        WHERE key >= @from AND key < @end AND key <> @after AND (expires IS NULL OR expires > @now)
        ORDER BY key LIMIT @limit`)
      .raw();
  }

  async get(keys: readonly string[]): Promise<(string | undefined)[]> {
    return this.#getAll(keys, this.clock.now());
  }

  async scan(prefix: string, { after = "", limit }: { after?: string; limit: number }): Promise<StateRow[]> {
    const from = after > prefix ? after : prefix;
    const range = { from, after, end: prefix + LAST_CHARACTER, now: this.clock.now(), limit };
    return this.database.use(() => this.#scan.all(range));
  }

  write(writes: readonly StateWrite[]): Promise<void> {
    return this.database.write({
      addTo({ changes }) {
        for (const { key, value, expires } of writes) {
          changes.state.push(expires === undefined ? [key, value] : [key, value, expires]);
        }
      },
    });
  }

  async sweep(): Promise<void> {
    const { sql } = this.database;
    const now = this.clock.now();
    const anyDue = sql.prepare<[number]>("SELECT 1 FROM expiries WHERE due <= ? LIMIT 1");
    const takeDue = sql
      .prepare<[number], string>(
        "DELETE FROM expiries WHERE due = (SELECT due FROM expiries WHERE due <= ?) RETURNING keys",
      )
      .pluck();
    const remove = sql.prepare<[string, number]>(
      "DELETE FROM state WHERE key IN (SELECT value FROM json_each(?)) AND expires <= ?",
    );
    const sweepSome = (): void => {
      for (let swept = 0; swept < SWEEP_ROWS; ) {
        const keys = takeDue.get(now);
        if (keys === undefined) return;
        swept += 1 + remove.run(`[${keys}]`, now).changes;
      }
    };
    while (this.database.use(() => anyDue.get(now))) await this.database.tidy(sweepSome);
    await reclaim(this.database);
  }

  close(): Promise<void> {
    return this.database.close();
  }
}

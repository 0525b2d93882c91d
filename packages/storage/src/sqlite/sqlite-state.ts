import type { Clock } from "@agentbus/protocol";
import type { Statement } from "better-sqlite3";
import type { StateRow, StateStore, StateWrite } from "../state-store.ts";
import type { Database } from "./database.ts";

const SWEEP_ROWS = 5000;
const LAST_CHARACTER = "\u{10ffff}";

export class SqliteState implements StateStore {
  readonly #getAll: (keys: readonly string[], now: number) => (string | undefined)[];
  readonly #scan: Statement<[{ from: string; after: string; end: string; now: number; limit: number }], StateRow>;
  readonly #put: Statement<[string, string, number | null]>;
  readonly #delete: Statement<[string]>;
  readonly #anyExpired: Statement<[number]>;
  readonly #sweep: Statement<[number]>;

  constructor(
    private readonly database: Database,
    private readonly clock: Clock,
  ) {
    const { sql } = database;
    sql.exec(`
      CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires INTEGER) WITHOUT ROWID;
      CREATE INDEX IF NOT EXISTS state_expiry ON state (expires) WHERE expires IS NOT NULL;`);
    const get = sql
      .prepare<[string, number], string>("SELECT value FROM state WHERE key = ? AND (expires IS NULL OR expires > ?)")
      .pluck();
    this.#getAll = (keys, now) => keys.map((key) => get.get(key, now));
    this.#scan = sql
      .prepare<[object], StateRow>(`
        SELECT key, value FROM state
        WHERE key >= @from AND key < @end AND key <> @after AND (expires IS NULL OR expires > @now)
        ORDER BY key LIMIT @limit`)
      .raw();
    this.#put = sql.prepare("INSERT OR REPLACE INTO state VALUES (?, ?, ?)");
    this.#delete = sql.prepare("DELETE FROM state WHERE key = ?");
    this.#anyExpired = sql.prepare("SELECT 1 FROM state WHERE expires <= ? LIMIT 1");
    this.#sweep = sql.prepare(
      `DELETE FROM state WHERE key IN (SELECT key FROM state WHERE expires <= ? LIMIT ${SWEEP_ROWS})`,
    );
  }

  async get(keys: readonly string[]): Promise<(string | undefined)[]> {
    this.database.repairFailedSync();
    return this.#getAll(keys, this.clock.now());
  }

  async scan(prefix: string, { after = "", limit }: { after?: string; limit: number }): Promise<StateRow[]> {
    const from = after > prefix ? after : prefix;
    return this.#scan.all({ from, after, end: prefix + LAST_CHARACTER, now: this.clock.now(), limit });
  }

  write(writes: readonly StateWrite[]): Promise<void> {
    return this.database.write({
      run: () => {
        for (const { key, value, expires } of writes) {
          if (value === null) this.#delete.run(key);
          else this.#put.run(key, value, expires ?? null);
        }
      },
    });
  }

  async sweep(): Promise<void> {
    const now = this.clock.now();
    while (this.#anyExpired.get(now)) await this.database.write({ run: () => this.#sweep.run(now) });
    await this.database.shrink();
  }

  close(): Promise<void> {
    return this.database.close();
  }
}

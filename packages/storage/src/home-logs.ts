import { join } from "node:path";
import { type Clock, randomTag } from "@agentbus/protocol";
import type { BusLog } from "./bus-log.ts";
import { EmbeddedLog } from "./embedded/embedded-log.ts";
import { BROKERS, isBroker, resolveBackend } from "./resolver.ts";
import type { Backend, StorageSettings } from "./settings.ts";
import { Database } from "./sqlite/database.ts";
import { SqliteState } from "./sqlite/sqlite-state.ts";
import { getOrCreate, type StateStore } from "./state-store.ts";

export interface StorageOptions {
  /** The folder of the hub's files. The caller holds its lock. */
  readonly home: string;
  readonly hubId: string;
  readonly settings: StorageSettings;
  readonly clock: Clock;
  warn(message: string): void;
}

export const databaseFile = (home: string): string => join(home, "hub.db");

/** A home's state store, and the logs that can be opened beside it. */
export class HomeLogs {
  readonly state: StateStore;
  readonly #database: Database;

  constructor(
    readonly options: StorageOptions,
    { inMemory = false } = {},
  ) {
    this.#database = new Database(inMemory ? undefined : databaseFile(options.home));
    this.state = new SqliteState(this.#database, options.clock);
  }

  async open(backend: Backend): Promise<BusLog> {
    const { state } = this;
    const installation = await getOrCreate(state, "installation", randomTag);
    if (!isBroker(backend)) return new EmbeddedLog(this.#database);
    const { settings, hubId, clock, warn } = this.options;
    // Throws if the broker has no address.
    resolveBackend({ ...settings, log_backend: backend });
    return (await BROKERS[backend].load()).openLog({ settings, hubId, installation, state, clock, warn });
  }

  /** Opens a log for as long as `work` runs. */
  async using<T>(backend: Backend, work: (log: BusLog) => Promise<T>): Promise<T> {
    const log = await this.open(backend);
    try {
      return await work(log);
    } finally {
      // Closing the embedded log would close the state store with it.
      if (isBroker(backend)) await log.close();
    }
  }
}

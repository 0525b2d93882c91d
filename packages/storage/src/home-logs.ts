import { join } from "node:path";
import { type Clock, randomTag } from "@agentbus/protocol";
import type { BusLog } from "./bus-log.ts";
import { EmbeddedLog } from "./embedded/embedded-log.ts";
import type { Lease } from "./replicas/lease.ts";
import { BROKERS, isBroker, resolveBackend } from "./resolver.ts";
import type { Backend, StorageSettings } from "./settings.ts";
import { Database } from "./sqlite/database.ts";
import { SqliteState } from "./sqlite/sqlite-state.ts";
import { getOrCreate, prefixed, type StateStore } from "./state-store.ts";

export interface StorageOptions {
  /** The folder of the hub's files. The caller holds its lock. */
  readonly home: string;
  readonly hubId: string;
  readonly settings: StorageSettings;
  readonly clock: Clock;
  /** With one, the state store is the lease's, in Redis, and nothing is kept in the home. */
  readonly lease?: Lease;
  warn(message: string): void;
}

export const databaseFile = (home: string): string => join(home, "hub.db");

export const INSTALLATION = "installation";

/** A hub's state store, and the logs that can be opened beside it. */
export class HomeLogs {
  readonly state: StateStore;
  #database: Database | undefined;

  constructor(
    readonly options: StorageOptions,
    { inMemory = false } = {},
  ) {
    if (options.lease) this.state = options.lease.state;
    else {
      this.#database = new Database(inMemory ? undefined : databaseFile(options.home));
      this.state = new SqliteState(this.#database, options.clock);
    }
  }

  /** The home's database, which a hub with its state in Redis does not have. */
  get database(): Database {
    if (this.#database) return this.#database;
    throw new Error("the embedded log needs its state store beside it: run `agentbus migrate --state sqlite` first");
  }

  strayFiles(): string[] {
    return this.#database?.tables.files?.strays() ?? [];
  }

  /** A broker keeps each hub id's mail apart, so the log's own bookkeeping is kept apart in the same way. */
  async open(backend: Backend, hubId = this.options.hubId): Promise<BusLog> {
    const installation = await getOrCreate(this.state, INSTALLATION, randomTag);
    if (!isBroker(backend)) return new EmbeddedLog(this.database);
    const { settings, clock, lease, warn } = this.options;
    // Throws if the broker has no address.
    resolveBackend({ ...settings, log_backend: backend });
    const state = prefixed(this.state, `hub/${hubId}/`);
    const { openLog } = await BROKERS[backend].load();
    return openLog({ settings, hubId, installation, state, clock, fence: lease, warn });
  }

  /** Opens a log for as long as `work` runs. */
  async using<T>(backend: Backend, work: (log: BusLog) => Promise<T>, hubId?: string): Promise<T> {
    const log = await this.open(backend, hubId);
    try {
      return await work(log);
    } finally {
      // Closing the embedded log would close the state store with it.
      if (isBroker(backend)) await log.close();
    }
  }
}

import { statfsSync } from "node:fs";
import { join } from "node:path";
import { type Clock, randomTag } from "@agentbus/protocol";
import type { BusLog, LogRecord } from "./bus-log.ts";
import { EmbeddedLog } from "./embedded/embedded-log.ts";
import { BROKERS, isBroker, resolveBackend } from "./resolver.ts";
import type { Backend, StorageSettings } from "./settings.ts";
import { Database } from "./sqlite/database.ts";
import { SqliteState } from "./sqlite/sqlite-state.ts";
import { getOrCreate, type StateStore, type StateWrite } from "./state-store.ts";

export interface Commit {
  readonly records?: readonly LogRecord[];
  readonly stateWrites?: readonly StateWrite[];
}

export interface Storage {
  readonly backend: Backend;
  /** Read and acknowledge here, but append through `commit`. */
  readonly log: Omit<BusLog, "append" | "close">;
  readonly state: StateStore;

  /**
   * The one way to append. Commits take effect in the order of the calls. On the embedded log it is one transaction. On
   * a broker the records go first, so stored state never tells of a record that is not there.
   */
  commit(commit: Commit): Promise<void>;

  /** The room left on the hub's own disk. */
  freeBytes(): number;

  close(): Promise<void>;
}

export interface StorageOptions {
  /** The folder of the hub's files. The caller holds its lock. */
  readonly home: string;
  readonly hubId: string;
  readonly settings: StorageSettings;
  readonly clock: Clock;
  warn(message: string): void;
}

const DATABASE_FILE = "hub.db";

/** Writes made in one tick share a transaction. */
function commitTogether(log: BusLog, state: StateStore): Storage["commit"] {
  return ({ records = [], stateWrites = [] }) => {
    const stored = log.append(records);
    return stateWrites.length === 0 ? stored : state.write(stateWrites);
  };
}

function commitLogFirst(log: BusLog, state: StateStore): Storage["commit"] {
  // A commit's state write is issued after those of all earlier commits, however quickly its own records went in.
  let earlierIssued: Promise<unknown> = Promise.resolve();
  return async ({ records = [], stateWrites = [] }) => {
    const appended = records.length > 0 ? log.append(records) : undefined;
    if (stateWrites.length === 0) return appended;
    const turn = Promise.allSettled([appended, earlierIssued]);
    earlierIssued = turn;
    const [outcome] = await turn;
    if (outcome.status === "rejected") throw outcome.reason;
    await state.write(stateWrites);
  };
}

export async function openStorage({ home, hubId, settings, clock, warn }: StorageOptions): Promise<Storage> {
  const backend = resolveBackend(settings);
  const database = new Database(backend === "memory" ? undefined : join(home, DATABASE_FILE));
  try {
    const state = new SqliteState(database, clock);
    const installation = await getOrCreate(state, "installation", randomTag);
    const log = isBroker(backend)
      ? await (await BROKERS[backend].load()).openLog({ settings, hubId, installation, state, clock, warn })
      : new EmbeddedLog(database);
    return {
      backend,
      log,
      state,
      commit: isBroker(backend) ? commitLogFirst(log, state) : commitTogether(log, state),
      freeBytes: () => {
        const { bavail, bsize } = statfsSync(home);
        return bavail * bsize;
      },
      close: () => log.close().finally(() => state.close()),
    };
  } catch (error) {
    await database.close();
    throw error;
  }
}

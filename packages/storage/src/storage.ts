import { existsSync, statfsSync } from "node:fs";
import type { BusLog, LogRecord } from "./bus-log.ts";
import { databaseFile, HomeLogs, type StorageOptions } from "./home-logs.ts";
import { notedTenants, noteTenant } from "./migrate/backend-record.ts";
import { refuseIfStateMoved } from "./migrate/state-place.ts";
import { adopt, refuseStranding, release } from "./migrate/switch-guard.ts";
import { WriteAhead } from "./replicas/write-ahead.ts";
import { isBroker, resolveBackend } from "./resolver.ts";
import type { Backend } from "./settings.ts";
import { type BackupOptions, writeBackup } from "./sqlite/backup.ts";
import type { StateStore, StateWrite } from "./state-store.ts";

const DISK_CHECK_MS = 50;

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

  /** Whether a commit is one transaction. If not, a failure or a crash can store its records without its state. */
  readonly commitsAtomically: boolean;

  /**
   * Set where a paused holder's records can reach the log after its successor has started. The row is stored before the
   * next commit's records set out, and deleted with that commit's state, so the successor knows what may yet come.
   */
  readonly writeAhead?: (row: StateWrite) => void;

  /** The room left on the hub's own disk, as of a moment ago. */
  freeBytes(): number;

  /** Globs, from the home, of the log files that a deleted or replaced database has left there. */
  strayFiles(): string[];

  /** Writes a backup while commits go on. Only the embedded log has all of a hub in its home. */
  readonly backUp?: (path: string, options: BackupOptions) => Promise<void>;

  close(): Promise<void>;
}

/** Writes made in one tick share a transaction. */
function commitTogether(log: BusLog, state: StateStore): Storage["commit"] {
  return ({ records = [], stateWrites = [] }) => {
    const stored = log.append(records);
    return stateWrites.length === 0 ? stored : state.write(stateWrites);
  };
}

/** Under a lease even an empty state write is made: it fails if a successor may have started without these records. */
function commitLogFirst(log: Pick<BusLog, "append">, state: StateStore, fenced: boolean): Storage["commit"] {
  // A commit's state write is issued after those of all earlier commits, however quickly its own records went in.
  let earlierIssued: Promise<unknown> = Promise.resolve();
  return async ({ records = [], stateWrites = [] }) => {
    const appended = records.length > 0 ? log.append(records) : undefined;
    if (stateWrites.length === 0 && !fenced) return appended;
    const turn = Promise.allSettled([appended, earlierIssued]);
    earlierIssued = turn;
    const [outcome] = await turn;
    if (outcome.status === "rejected") throw outcome.reason;
    await state.write(stateWrites);
  };
}

/** Notes a tenant along with its first records, so that a migration finds its journal. */
function notingTenants(commit: Storage["commit"], noted: Set<string>): Storage["commit"] {
  return (given) => {
    const { records = [], stateWrites = [] } = given;
    if (records.every(({ tenant }) => noted.has(tenant))) return commit(given);
    const tenants = [...new Set(records.map(({ tenant }) => tenant))];
    const stored = commit({ records, stateWrites: [...stateWrites, ...tenants.map(noteTenant)] });
    const remember = (): void => {
      for (const tenant of tenants) noted.add(tenant);
    };
    stored.then(remember, () => {});
    return stored;
  };
}

function freeBytesOf(home: string): Storage["freeBytes"] {
  let last = { time: Number.NEGATIVE_INFINITY, free: 0 };
  return () => {
    if (performance.now() - last.time < DISK_CHECK_MS) return last.free;
    const { bavail, bsize } = statfsSync(home);
    last = { time: performance.now(), free: bavail * bsize };
    return last.free;
  };
}

/** The memory backend changes nothing in the home, but the home may hold another backend's mail. */
async function refuseStrandingForMemory(options: StorageOptions): Promise<void> {
  if (!existsSync(databaseFile(options.home))) return;
  const logs = new HomeLogs(options);
  await refuseStranding(logs, "memory").finally(() => logs.state.close());
}

/** Opens the chosen backend. Rejects with `MailWouldBeStranded` if the home's last one holds unread mail. */
export async function openStorage(options: StorageOptions): Promise<Storage> {
  const backend = resolveBackend(options.settings);
  if (backend === "memory") await refuseStrandingForMemory(options);
  const logs = new HomeLogs(options, { inMemory: backend === "memory" });
  const { state } = logs;
  let opened: BusLog | undefined;
  try {
    await refuseIfStateMoved(logs);
    await refuseStranding(logs, backend);
    const log = await logs.open(backend);
    opened = log;
    await adopt(logs, backend, log);
    // On RabbitMQ a successor starts only once the broker has closed the former holder's connection.
    const ahead = options.lease && backend !== "rabbitmq" ? new WriteAhead(log, state) : undefined;
    const commit = isBroker(backend)
      ? commitLogFirst(ahead ?? log, state, options.lease !== undefined)
      : commitTogether(log, state);
    let closed: Promise<void> | undefined;
    return {
      backend,
      log,
      state,
      commit: notingTenants(ahead ? (given) => commit(ahead.clearing(given)) : commit, await notedTenants(state)),
      writeAhead: ahead?.add,
      commitsAtomically: !isBroker(backend),
      freeBytes: freeBytesOf(options.home),
      strayFiles: () => logs.strayFiles(),
      backUp: backend === "embedded" ? (path, how) => writeBackup(logs.database, path, how) : undefined,
      close: () => (closed ??= release(logs, backend, log).finally(() => state.close())),
    };
  } catch (error) {
    await opened?.close().catch(() => {});
    await state.close();
    throw error;
  }
}

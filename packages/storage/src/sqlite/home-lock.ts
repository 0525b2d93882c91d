import { join } from "node:path";
import Sqlite from "better-sqlite3";

export class HomeInUse extends Error {
  override readonly name = "HomeInUse";

  constructor(home: string) {
    super(`another hub is running on ${home}: stop it with \`agentbus stop\`, or set AGENT_BUS_HOME to another folder`);
  }
}

/**
 * Makes this process the only one that uses `home`, and returns the function that lets go. Node has no file locks, but
 * SQLite does, and the system drops them when a process dies: no stale lock is ever left behind.
 */
export function lockHome(home: string): () => void {
  const lock = new Sqlite(join(home, "hub.lock"), { timeout: 0 });
  try {
    // Of several that start at once exactly one gets this lock, while they can all fail to get an exclusive one.
    lock.exec("PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE");
  } catch (error) {
    lock.close();
    throw error instanceof Sqlite.SqliteError && error.code === "SQLITE_BUSY" ? new HomeInUse(home) : error;
  }
  return () => lock.close();
}

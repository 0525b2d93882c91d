import { existsSync } from "node:fs";
import { systemClock } from "@agentbus/protocol";
import { databaseFile } from "../home-logs.ts";
import { Database } from "../sqlite/database.ts";
import { SqliteState } from "../sqlite/sqlite-state.ts";
import { type CurrentBackend, currentBackend } from "./backend-record.ts";

/** Where a stopped hub's mail is, found without opening its log. The caller holds the home's lock. */
export async function lastPlace(home: string): Promise<CurrentBackend | undefined> {
  if (!existsSync(databaseFile(home))) return undefined;
  const database = new Database(databaseFile(home));
  try {
    return await currentBackend(new SqliteState(database, systemClock));
  } finally {
    await database.close();
  }
}

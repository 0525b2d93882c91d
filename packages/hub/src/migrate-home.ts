import { existsSync } from "node:fs";
import { BusError, quote, suggestion } from "@agentbus/protocol";
import { BACKENDS, lockHome, type MigrationProgress, type MigrationResult, migrate } from "@agentbus/storage";
import type { EngineOptions } from "./engine.ts";
import { loadHubId } from "./home.ts";

/** Moves a stopped hub's messages to the backend named `name`. It holds the home's lock, so no hub starts meanwhile. */
export async function migrateHome(
  { config, clock, logger }: EngineOptions,
  name: string,
  onProgress: (progress: MigrationProgress) => void,
): Promise<MigrationResult> {
  const { home } = config;
  const to = BACKENDS.find((backend) => backend === name.toLowerCase());
  if (!to) throw new BusError("invalid_request", `${quote(name)} is not a backend: ${suggestion(name, BACKENDS)}`);
  if (!existsSync(home)) throw new BusError("not_found", `there is no home at ${home}: check the folder's name`);
  const unlock = lockHome(home);
  try {
    const hubId = loadHubId(home, config.hub_id);
    return await migrate({ home, hubId, settings: config, clock, warn: (text) => logger.warn(text), to, onProgress });
  } finally {
    unlock();
  }
}

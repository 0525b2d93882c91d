import { existsSync } from "node:fs";
import { BusError, quote, suggestion } from "@agentbus/protocol";
import {
  BACKENDS,
  lockHome,
  type MigrationProgress,
  type MigrationResult,
  migrate,
  moveState,
  type SiteOptions,
  STATE_PLACES,
  type StateMove,
} from "@agentbus/storage";
import type { EngineOptions } from "./engine.ts";
import { loadHubId, loadKey } from "./home.ts";
import { siteOptions } from "./replicas/site-options.ts";

function choose<Name extends string>(given: string, names: readonly Name[], what: string): Name {
  const name = names.find((each) => each === given.toLowerCase());
  if (!name) throw new BusError("invalid_request", `${quote(given)} is not a ${what}: ${suggestion(given, names)}`);
  return name;
}

/** It holds the home's lock, so no hub starts meanwhile. */
async function inStoppedHome<T>(options: EngineOptions, work: (site: SiteOptions) => Promise<T>): Promise<T> {
  const { home, hub_id } = options.config;
  if (!existsSync(home)) throw new BusError("not_found", `there is no home at ${home}: check the folder's name`);
  const unlock = lockHome(home);
  try {
    return await work(siteOptions(options, loadHubId(home, hub_id), loadKey(home)));
  } finally {
    unlock();
  }
}

/** Moves a stopped hub's messages to the backend named `name`. */
export async function migrateHome(
  options: EngineOptions,
  name: string,
  onProgress: (progress: MigrationProgress) => void,
): Promise<MigrationResult> {
  const to = choose(name, BACKENDS, "backend");
  return inStoppedHome(options, (site) => migrate({ ...site, site, to, onProgress }));
}

/** Moves a stopped hub's state to the store named `name`. */
export async function moveHomeState(options: EngineOptions, name: string): Promise<StateMove & { hub_id: string }> {
  const to = choose(name, STATE_PLACES, "state store");
  return inStoppedHome(options, async (site) => ({ ...(await moveState({ ...site, to })), hub_id: site.hubId }));
}

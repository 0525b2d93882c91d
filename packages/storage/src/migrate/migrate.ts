import { existsSync } from "node:fs";
import { errorMessage } from "@agentbus/protocol";
import { acceptsDataLoss } from "../broker/start-checks.ts";
import type { BusLog } from "../bus-log.ts";
import { databaseFile, HomeLogs, type StorageOptions } from "../home-logs.ts";
import type { SiteOptions } from "../replicas/site.ts";
import type { Backend } from "../settings.ts";
import {
  backendsWithLeftovers,
  currentBackend,
  noteCurrent,
  notedTenants,
  noteLeftovers,
  noteNoLeftovers,
} from "./backend-record.ts";
import { LogCopy, type MigrationProgress } from "./copy-log.ts";
import { dropMailboxes, unreadIn } from "./mailboxes.ts";
import { withLease } from "./move-state.ts";
import { refuseIfStateMoved, stateInHome } from "./state-place.ts";
import { abandonName, isRenamed, renameRemedy } from "./switch-guard.ts";

// A migration copies, switches with one state write, and then clears the old backend. Until that write the old backend
// is whole and current, and the new one's mailboxes are marked as leftovers; after it the reverse holds. Leftovers are
// dropped before a backend is used again, so a crash at any point neither loses nor doubles an entry.

export interface MigrateOptions extends StorageOptions {
  /** `settings` must hold the addresses of this backend and of the current one. Its `log_backend` does not matter. */
  readonly to: Backend;
  /** Needed to reach a state store in Redis. */
  readonly site?: Pick<SiteOptions, "keyId" | "leaseMs">;
  /** Called at the start and after each batch. If it throws, the migration stops and nothing has changed. */
  onProgress?(progress: MigrationProgress): void;
}

/** `from` equals `to` if the home was there already. */
export interface MigrationResult extends MigrationProgress {
  readonly from: Backend;
  readonly to: Backend;
}

/** Moves a stopped hub's mailboxes and journal to another backend. */
export async function migrate(options: MigrateOptions): Promise<MigrationResult> {
  const { home, to, settings, site } = options;
  if (to === "memory") throw new Error("the memory backend keeps nothing once the command ends: choose another");
  if (site && settings.state.url !== undefined && (await stateInHome(options)) !== "here") {
    return withLease({ ...options, ...site }, (lease) => migrateLog({ ...options, lease }));
  }
  if (!existsSync(databaseFile(home))) throw new Error(`no hub has kept messages in ${home}: check the home folder`);
  return migrateLog(options);
}

async function migrateLog(options: MigrateOptions): Promise<MigrationResult> {
  const { to } = options;
  const logs = new HomeLogs(options);
  try {
    await refuseIfStateMoved(logs);
    const current = await currentBackend(logs.state);
    if (current && isRenamed(current, options)) {
      throw new Error(`${current.backend} holds this hub's messages under another id: ${renameRemedy(current)}`);
    }
    const from = current?.backend ?? to;
    const progress =
      from === to
        ? { unread: 0, moved: 0, lost: 0, records: 0 }
        : await logs.using(from, (source) => logs.using(to, (target) => move(logs, options, from, source, target)));
    await clearLeftovers(logs);
    return { from, to, ...progress };
  } finally {
    await logs.state.close();
  }
}

async function move(
  { state }: HomeLogs,
  { to, hubId, settings, warn, onProgress }: MigrateOptions,
  from: Backend,
  source: BusLog,
  target: BusLog,
): Promise<MigrationProgress> {
  const foreign = (await backendsWithLeftovers(state)).includes(to) ? 0 : unreadIn(target);
  if (foreign > 0 && !acceptsDataLoss(settings, abandonName(to))) {
    throw new Error(
      `${to} already holds ${foreign} unread messages of this hub, and migrating would replace them. ` +
        `To discard them, list "${abandonName(to)}" under accept_data_loss. To have them read first, start on ${to} ` +
        `with "${abandonName(from)}" listed there; ${from} keeps its messages until the hub returns to it`,
    );
  }
  await state.write([noteLeftovers(to)]);
  await dropMailboxes(target);
  const copy = new LogCopy(source, target, onProgress);
  await copy.run(await notedTenants(state));
  const { moved, lost } = copy.progress;
  if (unreadIn(target) < moved) {
    throw new Error(
      `${to} holds ${unreadIn(target)} of the ${moved} messages that it confirmed: the hub stays on ${from}`,
    );
  }
  await state.write([noteCurrent({ backend: to, hubId }), noteNoLeftovers(to), noteLeftovers(from)]);
  if (lost > 0) warn(`${from} had lost ${lost} unread messages before the migration`);
  return copy.progress;
}

/** The hub can run whether or not this succeeds. */
async function clearLeftovers(logs: HomeLogs): Promise<void> {
  const { clock, warn } = logs.options;
  for (const backend of await backendsWithLeftovers(logs.state)) {
    try {
      await logs.using(backend, async (log) => {
        await dropMailboxes(log);
        await log.trim(clock.now() + 1);
      });
      await logs.state.write([noteNoLeftovers(backend)]);
    } catch (error) {
      warn(
        `copies of the hub's messages remain on ${backend}, until the migration is run again: ${errorMessage(error)}`,
      );
    }
  }
}

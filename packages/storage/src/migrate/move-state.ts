import { setTimeout as sleep } from "node:timers/promises";
import { quote } from "@agentbus/protocol";
import { HomeLogs, INSTALLATION, type StorageOptions } from "../home-logs.ts";
import { loadSite } from "../replicas/join.ts";
import type { Lease } from "../replicas/lease.ts";
import type { SiteOptions } from "../replicas/site.ts";
import { isBroker } from "../resolver.ts";
import type { StateStore, StateWrite } from "../state-store.ts";
import { currentBackend } from "./backend-record.ts";
import { ELSEWHERE } from "./state-place.ts";
import { isRenamed, renameRemedy } from "./switch-guard.ts";

// A hub starts only on a store without the row `ELSEWHERE`. A move marks the target, copies, marks the source, and
// then unmarks the target. So two stores are never both in use, and a second run finishes what a crash cut short.

export const STATE_PLACES = ["sqlite", "redis"] as const;

const PAGE = 1000;
const [ARRIVING, COPIED] = ["arriving", "copied"];

export interface MoveStateOptions extends SiteOptions {
  readonly to: (typeof STATE_PLACES)[number];
}

export interface StateMove {
  readonly to: MoveStateOptions["to"];
  /** Missing if the state was there already. */
  readonly rows?: number;
}

interface Store {
  readonly name: string;
  readonly state: StateStore;
  /** The next rows behind a key, with their expiry. */
  page(after: string): Promise<StateWrite[]>;
}

/** Runs `work` while no replica can. */
export async function withLease<T>(options: SiteOptions, work: (lease: Lease) => Promise<T>): Promise<T> {
  const site = await loadSite(options);
  try {
    // A holder that was killed keeps the lease for a moment.
    for (const deadline = performance.now() + 1.2 * options.leaseMs; performance.now() < deadline; await sleep(100)) {
      const { lease } = await site.contend("memory");
      if (lease) return await work(lease).finally(() => lease.release());
    }
    throw new Error(`a replica of hub ${quote(options.hubId)} is running: stop every replica first`);
  } finally {
    site.close();
  }
}

function sqliteStore({ state, database, options }: HomeLogs): Store {
  const select = database.sql.prepare<[string], { key: string; value: string; expires: number | null }>(
    `SELECT key, value, expires FROM state WHERE key > ? ORDER BY key LIMIT ${PAGE}`,
  );
  const page = async (after: string): Promise<StateWrite[]> =>
    select.all(after).map((row) => ({ ...row, expires: row.expires ?? undefined }));
  return { name: options.home, state, page };
}

/** Gives `change` each page of a store but its mark, and counts the rows. */
async function eachPage(store: Store, change: (rows: StateWrite[]) => Promise<void>): Promise<number> {
  let count = 0;
  for (let page = await store.page(""); page.length > 0; page = await store.page(page.at(-1)?.key as string)) {
    const rows = page.filter(({ key }) => key !== ELSEWHERE);
    await change(rows);
    count += rows.length;
  }
  return count;
}

const clear = (store: Store): Promise<number> =>
  eachPage(store, (rows) => store.state.write(rows.map(({ key }) => ({ key, value: null }))));

const mark = ({ state }: Store, value: string | null): Promise<void> => state.write([{ key: ELSEWHERE, value }]);

async function refuseUnfit(source: Store, options: StorageOptions): Promise<void> {
  const current = await currentBackend(source.state);
  if (!current)
    throw new Error(`${source.name} holds no state of hub ${quote(options.hubId)}: check the home and the id`);
  if (!isBroker(current.backend)) {
    throw new Error(`replicas cannot share the ${current.backend} log backend: add --to with a broker's name`);
  }
  if (isRenamed(current, options)) throw new Error(`this hub last ran under another id: ${renameRemedy(current)}`);
}

async function move(source: Store, target: Store, options: StorageOptions): Promise<number | undefined> {
  const [sourceMark, sourceId] = await source.state.get([ELSEWHERE, INSTALLATION]);
  const [targetMark] = await target.state.get([ELSEWHERE]);
  const sourceIsLive = sourceMark === undefined && sourceId !== undefined;
  if (targetMark === undefined && (await currentBackend(target.state))) {
    if (!sourceIsLive) return undefined;
    throw new Error(`${target.name} holds a state of hub ${quote(options.hubId)} too, which the move would replace`);
  }
  let rows = 0;
  if (sourceMark !== COPIED || targetMark !== ARRIVING) {
    if (sourceMark !== undefined) throw new Error(`the state has left ${source.name}: check the home and the Redis`);
    await refuseUnfit(source, options);
    await mark(target, ARRIVING);
    await clear(target);
    rows = await eachPage(source, (page) => target.state.write(page));
    await mark(source, COPIED);
  }
  await mark(target, null);
  await clear(source);
  return rows;
}

/** Moves a stopped hub's state store between its home and Redis. */
export async function moveState(options: MoveStateOptions): Promise<StateMove> {
  const { to, settings } = options;
  if (settings.state.url === undefined)
    throw new Error("the state store in Redis has no address: set AGENT_BUS_STATE_URL");
  return withLease(options, async ({ state }) => {
    const home = sqliteStore(new HomeLogs(options));
    const redis: Store = { name: "Redis", state, page: (after) => state.rows("", { after, limit: PAGE }) };
    try {
      return { to, rows: await (to === "redis" ? move(home, redis, options) : move(redis, home, options)) };
    } finally {
      await home.state.close();
    }
  });
}

import { BusError, foldName, quote } from "@agentbus/protocol";
import { type StateWrite, scanAll } from "@agentbus/storage";
import type { AgentKey } from "../agents/roster.ts";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";
import type { Leases } from "../leases.ts";
import { type Glob, globsOverlap, parseGlob } from "./globs.ts";

/** A name, or a path in a project. */
export interface Target {
  readonly name?: string;
  readonly path?: string;
  readonly project?: string;
}

interface Stored extends Target {
  readonly tenant: string;
  readonly holder: string;
  readonly note?: string;
  readonly since: number;
}

/** A target in the form in which it is compared. */
interface Reach {
  readonly name: string | undefined;
  readonly glob: Glob | undefined;
  readonly project: string | undefined;
}

export interface Lock {
  readonly key: string;
  readonly stored: Stored;
  readonly reach: Reach;
}

const PREFIX = "lock/";
/** Each new lock is compared with all the others. */
const MOST_PER_TENANT = 2000;

function reachOf({ name, path, project }: Target): Reach {
  return {
    name: name && foldName(name),
    glob: path ? parseGlob(path) : undefined,
    project: project && foldName(project),
  };
}

function overlap(left: Reach, right: Reach): boolean {
  if (!left.glob || !right.glob) return left.name === right.name;
  return (!left.project || !right.project || left.project === right.project) && globsOverlap(left.glob, right.glob);
}

function keyOf({ tenant, agent }: AgentKey, { name, glob, project }: Reach): string {
  return `${PREFIX}${tenant}/${JSON.stringify([agent, name, project, glob?.join("/")])}`;
}

/** What each lock covers. How long it lasts is its lease's business. A change is in effect before it is stored. */
export class Locks {
  readonly #tenants = new Map<string, Map<string, Lock>>();

  constructor(
    private readonly context: Context,
    private readonly leases: Leases,
  ) {}

  async load(): Promise<void> {
    for await (const [key, value] of scanAll(this.context.storage.state, PREFIX)) {
      const stored: Stored = JSON.parse(value);
      this.#of(stored.tenant).set(key, { key, stored, reach: reachOf(stored) });
    }
  }

  #of(tenant: string): Map<string, Lock> {
    return getOrAdd(this.#tenants, tenant, () => new Map());
  }

  expiryOf({ key }: Lock): number {
    return this.leases.live(key)?.expires ?? this.context.clock.now();
  }

  /** The tenant's live locks, or just those that overlap one of `targets`. */
  live(tenant: string, targets: readonly Target[] = []): Lock[] {
    const reaches = targets.map(reachOf);
    return [...this.#of(tenant).values()].filter(
      ({ key, reach }) =>
        this.leases.live(key) && (reaches.length === 0 || reaches.some((each) => overlap(each, reach))),
    );
  }

  /** Takes or renews the locks. The caller has just seen that none conflicts. */
  async take(owner: AgentKey, targets: readonly Target[], note: string | undefined, ms: number): Promise<Lock[]> {
    const { tenant, agent: holder } = owner;
    const held = this.#of(tenant);
    const wanted = new Map(targets.map((target) => [keyOf(owner, reachOf(target)), target]));
    const added = [...wanted.keys()].filter((key) => !this.leases.live(key));
    const expired = this.#dropExpired(held);
    if (held.size + added.length > MOST_PER_TENANT) {
      await this.context.storage.commit({ stateWrites: expired });
      throw new BusError(
        "too_large",
        `tenant ${quote(tenant)} may hold ${MOST_PER_TENANT} locks: release some, or lock folders instead of their files`,
      );
    }
    const locks = [...wanted].map(([key, target]): Lock => {
      const before = held.get(key)?.stored;
      const since = before?.since ?? this.context.clock.now();
      const lock = {
        key,
        stored: { ...target, tenant, holder, note: note ?? before?.note, since },
        reach: reachOf(target),
      };
      held.set(key, lock);
      this.leases.acquire(key, holder, ms);
      return lock;
    });
    const writes = locks.flatMap(({ key, stored }) => [{ key, value: JSON.stringify(stored) }, this.leases.write(key)]);
    try {
      await this.context.storage.commit({ stateWrites: [...expired, ...writes] });
    } catch (error) {
      // Its caller is told that it has none of them, and would never release them.
      for (const key of added) this.#drop(held, key);
      throw error;
    }
    return locks;
  }

  /** Releases the owner's locks on just these targets, or with none all of them. Gives how many there were. */
  async release(owner: AgentKey, targets: readonly Target[]): Promise<number> {
    const keys = new Set(targets.map((target) => keyOf(owner, reachOf(target))));
    const own = this.live(owner.tenant).filter(({ key, stored }) =>
      keys.size > 0 ? keys.has(key) : stored.holder === owner.agent,
    );
    await this.context.storage.commit({
      stateWrites: own.flatMap(({ key }) => this.#drop(this.#of(owner.tenant), key)),
    });
    return own.length;
  }

  #drop(held: Map<string, Lock>, key: string): StateWrite[] {
    held.delete(key);
    this.leases.release(key);
    return [{ key, value: null }, this.leases.write(key)];
  }

  #dropExpired(held: Map<string, Lock>): StateWrite[] {
    return [...held.keys()].flatMap((key) => (this.leases.live(key) ? [] : this.#drop(held, key)));
  }

  async forgetExpired(): Promise<void> {
    const stateWrites = [...this.#tenants.values()].flatMap((held) => this.#dropExpired(held));
    if (stateWrites.length > 0) await this.context.storage.commit({ stateWrites });
  }
}

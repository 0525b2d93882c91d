import { type Agent, BusError, formatTime, nearest, quote, type Scope } from "@agentbus/protocol";
import { type StateWrite, scanAll } from "@agentbus/storage";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";
import type { Leases } from "../leases.ts";

export interface AgentKey {
  readonly tenant: string;
  readonly agent: string;
}

/** What an agent has said of itself. */
export interface Profile {
  provider?: string;
  host?: string;
  capabilities?: string[];
  summary?: string;
  scope?: Scope;
  status?: string;
  load?: number;
}

interface Stored extends AgentKey {
  profile: Profile;
  lastSeen: number;
  left: boolean;
}

interface Member extends Stored {
  /** Its calls that are still waiting. */
  waiting: number;
  readonly instanceKey: string;
}

const PREFIX = "agent/";
const REMEMBERED_SUGGESTIONS = 1000;

const storedKey = ({ tenant, agent }: AgentKey): string => `${PREFIX}${tenant}/${agent}`;

/** Who there is. Presence is computed from the time of an agent's last call, and nothing has to expire it. */
export class Roster {
  readonly #tenants = new Map<string, Map<string, Member>>();
  /** Those seen since the last `save`. Being seen costs no write of its own. */
  readonly #unsaved = new Set<Member>();
  readonly #suggestions = new Map<string, string[]>();

  constructor(
    private readonly context: Context,
    private readonly leases: Leases,
  ) {}

  async load(): Promise<void> {
    for await (const [, value] of scanAll(this.context.storage.state, PREFIX)) this.#add(JSON.parse(value));
  }

  #add({ tenant, agent, profile, lastSeen, left }: Stored): Member {
    const member = { tenant, agent, profile, lastSeen, left, waiting: 0, instanceKey: `instance/${tenant}/${agent}` };
    getOrAdd(this.#tenants, tenant, () => new Map()).set(agent, member);
    this.#suggestions.clear();
    return member;
  }

  #find({ tenant, agent }: AgentKey): Member | undefined {
    return this.#tenants.get(tenant)?.get(agent);
  }

  #findOrRegister({ tenant, agent }: AgentKey): Member {
    const known = this.#tenants.get(tenant)?.get(agent);
    if (known) return known;
    const { limits, clock, events } = this.context;
    if ((this.#tenants.get(tenant)?.size ?? 0) >= limits.tenant_agents) {
      throw new BusError(
        "too_large",
        `tenant ${quote(tenant)} has its limit of ${limits.tenant_agents} agents: reuse a name, or raise limits.tenant_agents`,
      );
    }
    const member = this.#add({ tenant, agent, profile: {}, lastSeen: clock.now(), left: false });
    this.#store([member]).catch((error) => events.emit("fault", { during: "registering an agent", error }));
    return member;
  }

  #see(member: Member): void {
    const now = this.context.clock.now();
    if (member.lastSeen === now) return;
    member.lastSeen = now;
    this.leases.renew(member.instanceKey);
    this.#unsaved.add(member);
  }

  /** Notes a call, registering its agent if need be. A call that `waits` counts until the returned function is run. */
  visit(key: AgentKey, waits = false): (() => void) | undefined {
    const member = this.#findOrRegister(key);
    member.left = false;
    this.#see(member);
    if (!waits) return undefined;
    member.waiting++;
    return () => {
      member.waiting--;
      // One that was forgotten during the wait must not be stored again.
      if (this.#find(key) === member) this.#see(member);
    };
  }

  async register(key: AgentKey, profile: Profile, instance: string | undefined): Promise<Agent> {
    const member = this.#findOrRegister(key);
    if (instance !== undefined) this.#claimInstance(member, instance);
    this.visit(key);
    this.describe(key, profile);
    await this.#store([member]);
    return this.#view(member);
  }

  #claimInstance(member: Member, instance: string): void {
    const { presence } = this.context.retention;
    if (member.waiting > 0) this.leases.renew(member.instanceKey);
    const { holder } = this.leases.acquire(member.instanceKey, instance, presence);
    if (holder === instance) return;
    throw new BusError(
      "conflict",
      `${quote(member.agent)} is in use by the live instance ${quote(holder)}: take another name, or wait until that one leaves or has been silent for ${presence / 1000} s`,
    );
  }

  /** Changes the given parts of an agent's profile. They are stored with the next `save`. */
  describe(key: AgentKey, changes: Profile): void {
    const member = this.#findOrRegister(key);
    const given = Object.entries(changes).filter(([, value]) => value !== undefined);
    member.profile = { ...member.profile, ...Object.fromEntries(given) };
    this.#unsaved.add(member);
  }

  leave(key: AgentKey): Promise<void> {
    const member = this.#findOrRegister(key);
    member.left = true;
    this.leases.release(member.instanceKey);
    return this.#store([member]);
  }

  #isOnline({ left, waiting, lastSeen }: Member): boolean {
    return !left && (waiting > 0 || this.context.clock.now() - lastSeen < this.context.retention.presence);
  }

  presenceOf(key: AgentKey): "online" | "offline" | "unknown" {
    const member = this.#find(key);
    if (!member) return "unknown";
    return this.#isOnline(member) ? "online" : "offline";
  }

  /** The known names that an unknown one may be a slip for. */
  suggestionsFor(key: AgentKey): string[] {
    if (this.#suggestions.size >= REMEMBERED_SUGGESTIONS) this.#suggestions.clear();
    return getOrAdd(this.#suggestions, storedKey(key), () => nearest(key.agent, this.names(key.tenant)));
  }

  names(tenant: string): Iterable<string> {
    return this.#tenants.get(tenant)?.keys() ?? [];
  }

  /** The tenant's agents, or only those registered as commons. */
  list(tenant: string, scope?: "commons"): Agent[] {
    const members = [...(this.#tenants.get(tenant)?.values() ?? [])];
    return members.filter(({ profile }) => !scope || profile.scope === scope).map((member) => this.#view(member));
  }

  count(tenant: string): { agents: number; online: number } {
    const members = [...(this.#tenants.get(tenant)?.values() ?? [])];
    return { agents: members.length, online: members.filter((member) => this.#isOnline(member)).length };
  }

  #view(member: Member): Agent {
    const { provider, host, capabilities = [], summary, scope = "private", status = "idle", load } = member.profile;
    const presence = this.#isOnline(member) ? "online" : "offline";
    const last_seen = formatTime(member.waiting > 0 ? this.context.clock.now() : member.lastSeen);
    return { agent_id: member.agent, provider, host, capabilities, summary, scope, presence, status, load, last_seen };
  }

  /** The agents that have made no call since `time`. */
  silentSince(time: number): AgentKey[] {
    const members = [...this.#tenants.values()].flatMap((members) => [...members.values()]);
    return members.filter(({ lastSeen, waiting }) => lastSeen < time && waiting === 0);
  }

  /** Removes an agent, and gives the writes that store that. */
  forget(key: AgentKey): StateWrite[] {
    const member = this.#find(key);
    if (!member) return [];
    this.#tenants.get(key.tenant)?.delete(key.agent);
    this.#unsaved.delete(member);
    this.#suggestions.clear();
    this.leases.release(member.instanceKey);
    return [{ key: storedKey(key), value: null }, this.leases.write(member.instanceKey)];
  }

  async save(): Promise<void> {
    if (this.#unsaved.size > 0) await this.#store([...this.#unsaved]);
  }

  async #store(members: readonly Member[]): Promise<void> {
    const stateWrites = members.flatMap((member) => {
      this.#unsaved.delete(member);
      const { tenant, agent, profile, lastSeen, left } = member;
      const stored: Stored = { tenant, agent, profile, lastSeen, left };
      return [{ key: storedKey(member), value: JSON.stringify(stored) }, this.leases.write(member.instanceKey)];
    });
    try {
      await this.context.storage.commit({ stateWrites });
    } catch (error) {
      for (const member of members) this.#unsaved.add(member);
      throw error;
    }
  }
}

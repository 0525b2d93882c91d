import { BusError, patternCovers, quote, type Scope } from "@agentbus/protocol";
import { type Mailbox, mailbox, type StateWrite, scanAll } from "@agentbus/storage";
import type { AgentKey } from "../agents/roster.ts";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";
import { mayRead } from "../mail/visibility.ts";
import type { Rule } from "../policy/rules.ts";
import { PatternIndex } from "./pattern-index.ts";

export interface Subscription extends AgentKey {
  readonly pattern: string;
  readonly wake: boolean;
}

interface TenantSubscriptions {
  readonly index: PatternIndex<Subscription>;
  readonly byAgent: Map<string, Map<string, Subscription>>;
  count: number;
}

const PREFIX = "subscription/";
const CACHED_RECIPIENTS = 200_000;

const storedKey = ({ tenant, agent, pattern }: Subscription): string => `${PREFIX}${tenant}/${agent} ${pattern}`;

export class Subscriptions {
  readonly #tenants = new Map<string, TenantSubscriptions>();
  /** Who gets each topic, good until a subscription or the policy changes. */
  #routes: { rules?: readonly Rule[]; byTopic: Map<string, Mailbox[]>; size: number } = { byTopic: new Map(), size: 0 };

  constructor(private readonly context: Context) {}

  async load(): Promise<void> {
    for await (const [, value] of scanAll(this.context.storage.state, PREFIX)) this.#add(JSON.parse(value));
  }

  #tenant(tenant: string): TenantSubscriptions {
    return getOrAdd(this.#tenants, tenant, () => ({ index: new PatternIndex(), byAgent: new Map(), count: 0 }));
  }

  #find({ tenant, agent }: AgentKey, pattern: string): Subscription | undefined {
    return this.#tenants.get(tenant)?.byAgent.get(agent)?.get(pattern);
  }

  #add(subscription: Subscription): void {
    const { agent, pattern } = subscription;
    this.#remove(this.#find(subscription, pattern));
    const tenant = this.#tenant(subscription.tenant);
    tenant.index.add(pattern, subscription);
    getOrAdd(tenant.byAgent, agent, () => new Map()).set(pattern, subscription);
    tenant.count++;
    this.#routes.rules = undefined;
  }

  #remove(subscription: Subscription | undefined): void {
    if (!subscription) return;
    const { agent, pattern } = subscription;
    const tenant = this.#tenant(subscription.tenant);
    tenant.index.delete(pattern, subscription);
    const own = tenant.byAgent.get(agent);
    if (own?.delete(pattern)) tenant.count--;
    if (own?.size === 0) tenant.byAgent.delete(agent);
    this.#routes.rules = undefined;
  }

  /** Subscribing again changes `wake` if that is given, and nothing else. */
  async subscribe({ tenant, agent }: AgentKey, pattern: string, wake: boolean | undefined): Promise<void> {
    const { policy, limits, storage } = this.context;
    policy.checkPattern({ gate: "bus.subscribe", tenant, agent, topic: pattern });
    const before = this.#find({ tenant, agent }, pattern);
    if (!before && this.#tenant(tenant).count >= limits.tenant_subscriptions) {
      throw new BusError(
        "too_large",
        `tenant ${quote(tenant)} has its limit of ${limits.tenant_subscriptions} subscriptions: end some, or raise limits.tenant_subscriptions`,
      );
    }
    const subscription = { tenant, agent, pattern, wake: wake ?? before?.wake ?? false };
    // In memory first, so that racing calls count against the limit and a send made after this call reaches it.
    this.#add(subscription);
    try {
      await storage.commit({ stateWrites: [{ key: storedKey(subscription), value: JSON.stringify(subscription) }] });
    } catch (error) {
      if (before) this.#add(before);
      else this.#remove(subscription);
      throw error;
    }
  }

  async unsubscribe(key: AgentKey, pattern: string): Promise<boolean> {
    const subscription = this.#find(key, pattern);
    if (!subscription) return false;
    this.#remove(subscription);
    try {
      await this.context.storage.commit({ stateWrites: [{ key: storedKey(subscription), value: null }] });
    } catch (error) {
      this.#add(subscription);
      throw error;
    }
    return true;
  }

  /** Ends all of an agent's subscriptions, and gives the writes that store that. */
  forget(key: AgentKey): StateWrite[] {
    return this.of(key).map((subscription) => {
      this.#remove(subscription);
      return { key: storedKey(subscription), value: null };
    });
  }

  of({ tenant, agent }: AgentKey): Subscription[] {
    return [...(this.#tenants.get(tenant)?.byAgent.get(agent)?.values() ?? [])];
  }

  wakes(key: AgentKey, topic: string): boolean {
    return this.of(key).some(({ wake, pattern }) => wake && patternCovers(pattern, topic));
  }

  /** Each subscribed pattern with its number of subscribers, the most followed first. */
  patterns(tenant: string): { topic: string; subscribers: number }[] {
    const counts = new Map<string, number>();
    for (const own of this.#tenants.get(tenant)?.byAgent.values() ?? []) {
      for (const pattern of own.keys()) counts.set(pattern, (counts.get(pattern) ?? 0) + 1);
    }
    return [...counts]
      .map(([topic, subscribers]) => ({ topic, subscribers }))
      .sort((a, b) => b.subscribers - a.subscribers);
  }

  /** The topic mailbox of each subscriber that the policy lets read this topic, once however many patterns fit. */
  mailboxesFor(tenant: string, topic: string, scope: Scope): readonly Mailbox[] {
    const { policy } = this.context;
    if (this.#routes.rules !== policy.rules || this.#routes.size > CACHED_RECIPIENTS) {
      this.#routes = { rules: policy.rules, byTopic: new Map(), size: 0 };
    }
    return getOrAdd(this.#routes.byTopic, `${tenant} ${scope} ${topic}`, () => {
      const matches = this.#tenants.get(tenant)?.index.match(topic) ?? [];
      const agents = [...new Set(matches.map(({ agent }) => agent))];
      this.#routes.size += agents.length + 10;
      return agents
        .filter((agent) => mayRead(policy, { tenant, agent }, topic, scope))
        .map((agent) => mailbox(tenant, "topic", agent));
    });
  }
}

import { formatTime, type Output } from "@agentbus/protocol";
import type { Context } from "./context.ts";
import { getOrAdd } from "./get-or-add.ts";

type Reading = Output<"stats">["counters"];
type Totals = Omit<Reading, "since" | "now">;

const none = (): Totals => ({ accepted: 0, delivered: 0, acknowledged: 0, refused: 0 });

/** Each tenant's running totals since the core started. */
export class Counters {
  readonly #tenants = new Map<string, Totals>();
  readonly #since: string;

  constructor(private readonly context: Context) {
    this.#since = formatTime(context.clock.now());
    context.events.on("intake", (tenants) => {
      for (const [tenant, { direct, topic }] of tenants) {
        const totals = getOrAdd(this.#tenants, tenant, none);
        totals.accepted += direct.accepted + topic.accepted;
        totals.delivered += direct.delivered + topic.delivered;
        totals.refused += direct.refused + topic.refused;
      }
    });
    context.events.on("acknowledged", (tenant, count) => {
      getOrAdd(this.#tenants, tenant, none).acknowledged += count;
    });
  }

  of(tenant: string): Reading {
    return { since: this.#since, now: formatTime(this.context.clock.now()), ...(this.#tenants.get(tenant) ?? none()) };
  }
}

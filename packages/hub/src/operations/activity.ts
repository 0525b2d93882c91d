import type { CoreEvents } from "@agentbus/core";
import { ERROR_STATUS, hasEnded, SECOND, TASK_STATES } from "@agentbus/protocol";
import { deadLetterReason } from "@agentbus/protocol/actions";
import { Counter, Histogram, Registry } from "prom-client";

export const MESSAGE_KINDS = ["direct", "topic"] as const;

const OUTCOMES = ["accepted", "duplicate", "refused"] as const;
const SEND_BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

/** One tenant's counters. Each label takes its values from a fixed list, and each series exists from the start. */
class TenantActivity {
  readonly registry = new Registry();
  readonly messages = this.#counter("messages", "Messages offered to the hub.", {
    kind: MESSAGE_KINDS,
    outcome: OUTCOMES,
  });
  readonly deliveries = this.#counter("deliveries", "Copies put in agents' mailboxes.", { kind: MESSAGE_KINDS });
  readonly acknowledged = this.#counter("acknowledged", "Messages that agents acknowledged.", {});
  readonly errors = this.#counter("errors", "Calls answered with an error.", { code: Object.keys(ERROR_STATUS) });
  readonly filed = this.#counter("dead_letters_filed", "New dead letters.", { reason: deadLetterReason.options });
  readonly dispatches = this.#counter("dispatches", "Tasks dispatched.", {});
  readonly ended = this.#counter("tasks_ended", "Tasks that ended.", { state: TASK_STATES.filter(hasEnded) });
  readonly sendTime = new Histogram({
    name: "agent_bus_send_duration_seconds",
    help: "For each commit, the time from its first message's arrival until it was stored.",
    buckets: SEND_BUCKETS,
    registers: [this.registry],
  });

  #counter(name: string, help: string, labels: Record<string, readonly string[]>): Counter {
    const labelNames = Object.keys(labels);
    const counter = new Counter({ name: `agent_bus_${name}_total`, help, labelNames, registers: [this.registry] });
    const series = Object.entries(labels).reduce<Record<string, string>[]>(
      (sets, [label, values]) => sets.flatMap((set) => values.map((value) => ({ ...set, [label]: value }))),
      [{}],
    );
    for (const each of series) counter.inc(each, 0);
    return counter;
  }
}

/** Counts the core's events. Each tenant has a registry of its own, so no scrape can hold another's figures. */
export class Activity {
  readonly #tenants = new Map<string, TenantActivity>();

  constructor(events: CoreEvents) {
    events.on("intake", (tenants, ms) => {
      for (const [tenant, kinds] of tenants) {
        const { messages, deliveries, sendTime } = this.#of(tenant);
        for (const kind of MESSAGE_KINDS) {
          const counts = kinds[kind];
          for (const outcome of OUTCOMES) if (counts[outcome] > 0) messages.inc({ kind, outcome }, counts[outcome]);
          if (counts.delivered > 0) deliveries.inc({ kind }, counts.delivered);
        }
        if (kinds.direct.accepted + kinds.topic.accepted > 0) sendTime.observe(ms / SECOND);
      }
    });
    events.on("acknowledged", (tenant, count) => this.#of(tenant).acknowledged.inc(count));
    events.on("refused", ({ tenant, error: { code } }) => this.#of(tenant).errors.inc({ code }));
    events.on("dead_letter", ({ tenant, reason }) => this.#of(tenant).filed.inc({ reason }));
    events.on("task", ({ tenant, from, state }) => {
      if (from === undefined) this.#of(tenant).dispatches.inc();
      if (hasEnded(state) && state !== from) this.#of(tenant).ended.inc({ state });
    });
  }

  registryOf(tenant: string): Registry {
    return this.#of(tenant).registry;
  }

  #of(tenant: string): TenantActivity {
    const activity = this.#tenants.get(tenant) ?? new TenantActivity();
    this.#tenants.set(tenant, activity);
    return activity;
  }
}

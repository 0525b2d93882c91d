import type { Handlers, Parts } from "@agentbus/core";
import { whyNotReady } from "@agentbus/core";
import { DEFAULT_TENANT, hasEnded, SECOND, TASK_STATES } from "@agentbus/protocol";
import { deadLetterReason, type LinkStatus } from "@agentbus/protocol/actions";
import { Counter, Gauge, Registry } from "prom-client";
import { Activity, MESSAGE_KINDS } from "./activity.ts";
import type { Backlog } from "./backlog.ts";
import type { Sources } from "./sources.ts";

const AGES_WAIT_MS = SECOND;

type Sample = [labels: Record<string, string>, value: number];

/** The gauges of one scrape. They are made anew each time, so a link that is removed leaves no series behind. */
class Readings {
  readonly registry = new Registry();

  add(name: string, help: string, samples: number | readonly Sample[]): void {
    const list: readonly Sample[] = typeof samples === "number" ? [[{}, samples]] : samples;
    if (!list[0]) return;
    const labelNames = Object.keys(list[0][0]);
    const gauge = new Gauge({ name: `agent_bus_${name}`, help, labelNames, registers: [this.registry] });
    for (const [labels, value] of list) gauge.set(labels, value);
  }
}

async function readMail(readings: Readings, parts: Parts, backlog: Backlog, tenant: string): Promise<void> {
  const { clock, limits } = parts.context;
  const times = await backlog.headTimes(tenant, AGES_WAIT_MS);
  const now = clock.now();
  const none = (): { depth: number; deepest: number; oldest: number } => ({ depth: 0, deepest: 0, oldest: now });
  const kinds = { direct: none(), topic: none() };
  for (const { mailbox, depth } of backlog.of(tenant)) {
    const sum = mailbox.kind === "direct" ? kinds.direct : kinds.topic;
    sum.depth += depth;
    sum.deepest = Math.max(sum.deepest, depth);
    sum.oldest = Math.min(sum.oldest, times?.get(mailbox.key) ?? now);
  }
  const byKind = (value: (sum: typeof kinds.direct) => number): Sample[] =>
    MESSAGE_KINDS.map((kind) => [{ kind }, value(kinds[kind])]);
  readings.add(
    "backlog_messages",
    "Unread messages in agents' mailboxes.",
    byKind(({ depth }) => depth),
  );
  const fill = byKind(({ deepest }) => deepest / limits.mailbox_messages);
  readings.add("fullest_mailbox_ratio", "The deepest mailbox, as a share of its limit.", fill);
  // An age that the backend cannot give is left out, not shown as zero.
  const ages = times ? byKind(({ oldest }) => (now - oldest) / SECOND) : [];
  readings.add("backlog_age_seconds", "How long the oldest unread message has waited.", ages);

  const letters = parts.deadLetters.countsOf(tenant);
  const byReason = deadLetterReason.options.map((reason): Sample => [{ reason }, letters[reason] ?? 0]);
  readings.add("dead_letters", "Dead letters that are held.", byReason);
}

function readLinks(readings: Readings, links: readonly LinkStatus[]): void {
  const byPeer = (value: (link: LinkStatus) => number): Sample[] =>
    links.map((link) => [{ peer: link.id }, value(link)]);
  readings.add(
    "link_up",
    "1 while the link carries messages.",
    byPeer(({ state }) => Number(state === "up")),
  );
  readings.add(
    "link_backlog_messages",
    "Messages in the link's outbox.",
    byPeer(({ backlog }) => backlog),
  );
  const ages = byPeer(({ oldest_age_ms }) => oldest_age_ms / SECOND);
  readings.add("link_backlog_age_seconds", "How long the oldest of them has waited.", ages);
}

function readTasks(readings: Readings, tasks: Sources["tasks"], tenant: string): void {
  const counts = new Map(TASK_STATES.filter((state) => !hasEnded(state)).map((state): [string, number] => [state, 0]));
  let overdue = 0;
  for (const { record } of tasks.of(tenant).values()) {
    counts.set(record.state, (counts.get(record.state) ?? 0) + 1);
    if (record.state === "pending" && record.deadline === "missed") overdue++;
  }
  readings.add(
    "tasks",
    "Unfinished tasks.",
    [...counts].map(([state, count]) => [{ state }, count]),
  );
  readings.add("tasks_overdue", "Pending tasks that nobody claimed in time.", overdue);
}

/** These move with every tenant's traffic, so only the owner's tenant is shown them. */
function readMachine(readings: Readings, { storage, limits }: Parts["context"]): void {
  readings.add("disk_free_bytes", "Room left on the disk of the hub's home.", storage.freeBytes());
  readings.add("disk_reserve_bytes", "With less room than this, sends are refused.", limits.disk_reserve_bytes);
  readings.add("memory_bytes", "Resident memory of the process that runs the core.", process.memoryUsage.rss());
  const { user, system } = process.cpuUsage();
  const cpu = { name: "agent_bus_cpu_seconds_total", help: "Processor time of that process." };
  new Counter({ ...cpu, registers: [readings.registry] }).inc((user + system) / 1e6);
}

export function metricsHandler({ parts, tasks, links }: Sources, backlog: Backlog): Handlers<"metrics"> {
  const { context, roster } = parts;
  const { storage } = context;
  const activity = new Activity(context.events);
  return {
    async metrics(_, actor, signal) {
      const { tenant } = actor;
      const readings = new Readings();
      // The owner is otherwise shown the sums over all of a link's tenants.
      const inTenant = { ...actor, caller: { ...actor.caller, owner: false } };
      const [{ hubs }] = await Promise.all([
        links.list_hubs({}, inTenant, signal),
        readMail(readings, parts, backlog, tenant),
      ]);
      readLinks(readings, hubs as LinkStatus[]);
      readTasks(readings, tasks, tenant);
      const { agents, online } = roster.count(tenant);
      readings.add("participants", "Known agents.", [
        [{ presence: "online" }, online],
        [{ presence: "offline" }, agents - online],
      ]);
      const isReady = whyNotReady(context) === undefined;
      readings.add("ready", "1 while the hub can store messages.", [[{ backend: storage.backend }, Number(isReady)]]);
      if (tenant === DEFAULT_TENANT) readMachine(readings, context);
      const all = Registry.merge([activity.registryOf(tenant), readings.registry]);
      all.setDefaultLabels({ hub: context.hubId, tenant });
      return { text: await all.metrics() };
    },
  };
}

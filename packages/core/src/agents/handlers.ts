import { type Agent, foldName, heartbeatTopic, type Parsed, RawJson, RESERVED_SENDER } from "@agentbus/protocol";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";

function fits(agent: Agent, { capability, provider, online_only }: Parsed<"roster">): boolean {
  const same = (wanted: string, actual = ""): boolean => foldName(wanted) === foldName(actual);
  return (
    (!online_only || agent.presence === "online") &&
    (provider === undefined || same(provider, agent.provider)) &&
    (capability === undefined || agent.capabilities.some((each) => same(capability, each)))
  );
}

/** Those online by name, then the others with the most recently seen first, so the long gone come last. */
function rosterOrder(left: Agent, right: Agent): number {
  if (left.presence !== right.presence) return left.presence === "online" ? -1 : 1;
  if (left.presence === "offline" && left.last_seen !== right.last_seen)
    return left.last_seen > right.last_seen ? -1 : 1;
  return left.agent_id < right.agent_id ? -1 : 1;
}

export function agentHandlers({
  context,
  intake,
  roster,
  remoteAgents,
  subscriptions,
}: Parts): Handlers<"register" | "heartbeat" | "leave" | "roster" | "status"> {
  return {
    async register({ provider, host, capabilities, summary, scope, instance }, actor) {
      return { agent: await roster.register(actor, { provider, host, capabilities, summary, scope }, instance) };
    },
    heartbeat({ status, load }, actor) {
      roster.describe(actor, { status, load });
      const header = { sender: RESERVED_SENDER, topic: heartbeatTopic(actor.agent), scope: "private" } as const;
      const payload = new RawJson(JSON.stringify({ agent_id: actor.agent, status, load }));
      intake.announce({ tenant: actor.tenant, header, payload });
      return {};
    },
    async leave(_, actor) {
      await roster.leave(actor);
      return {};
    },
    roster(input, { tenant }) {
      const agents = [...roster.list(tenant), ...remoteAgents.list(tenant)].filter((agent) => fits(agent, input));
      return { roster: agents.sort(rosterOrder).slice(0, input.limit), total: agents.length };
    },
    status(_, actor) {
      return {
        hub: context.hubId,
        log_backend: context.storage.backend,
        durability: context.storage.log.durability,
        ...roster.count(actor.tenant),
        topics: subscriptions.patterns(actor.tenant),
        subscriptions: subscriptions.of(actor).map(({ pattern }) => pattern),
      };
    },
  };
}

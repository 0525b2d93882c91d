import { agentName, BusError, quote } from "@agentbus/protocol";
import type { AgentBus } from "./agent-bus.ts";
import { busCapabilityPrompt } from "./tools/prompt.ts";

export interface SwarmOptions {
  objective: string;
  /** The sub-agents' own names. Each goes under the coordinator's, as `coordinator/name`. */
  agents: readonly string[];
}

export interface Swarm {
  topic: string;
  /** For each sub-agent, the name for its tools and the text for its system prompt. */
  members: { agent: string; briefing: string }[];
}

/** The topic of those who work on one objective. Spacing and Unicode composition do not change it. */
export function swarmTopic(objective: string): string {
  const text = objective.normalize("NFC").trim().replace(/\s+/g, " ");
  return `swarm:${process.getBuiltinModule("node:crypto").createHash("sha256").update(text).digest("hex").slice(0, 12)}`;
}

/** Subscribes a coordinator and its sub-agents to their topic before any starts, so that none misses an early finding. */
export async function prepareSwarm(bus: AgentBus, { objective, agents }: SwarmOptions): Promise<Swarm> {
  const coordinator = agentName(bus.agent ?? (await bus.call("whoami", {})).sub);
  const topic = swarmTopic(objective);
  const names = agents.map((name) => `${coordinator}/${agentName(name)}`);
  const twice = names.find((name, index) => names.indexOf(name) < index);
  if (twice) throw new BusError("invalid_request", `${quote(twice)} is in the wave twice: give each its own name`);
  // The replay brings a later wave what the earlier ones found.
  await Promise.all([coordinator, ...names].map((agent_id) => bus.subscribe({ agent_id, topic, replay_recent: true })));
  const briefingOf = (agent: string): string =>
    [
      `You are ${agent}, one of ${names.length} agents that ${coordinator} started for this objective:`,
      objective,
      `You all get the topic ${topic}. Pass agent_id=${agent} in every bus call. Call bus_check before you start and between steps. Send to the topic what you take on and what you find, so that nobody repeats it. Send your result to ${coordinator}.`,
      busCapabilityPrompt(),
    ].join("\n\n");
  return { topic, members: names.map((agent) => ({ agent, briefing: briefingOf(agent) })) };
}

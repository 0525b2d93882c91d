import { agentName, BusError, quote } from "@agentbus/protocol";
import type { ToolArguments, ToolContext } from "./context.ts";

/** Whether a name is `agent` or one under it. */
export function isWithin(agent: string, name: string): boolean {
  return name === agent || name.startsWith(`${agent}/`);
}

/** Refuses a name that these tools may not act as, whatever their token allows. */
export function requireReach({ agent, reach }: ToolContext, name: string): void {
  if (reach === "token" || name === agent) return;
  const fault = `you are ${quote(agent)} and may not act as ${quote(name)}`;
  if (!isWithin(agent, name)) throw new BusError("forbidden", `${fault}: leave agent_id out`);
  if (reach === "family") return;
  throw new BusError(
    "forbidden",
    `${fault}: leave agent_id out. For sub-agents, your user must start you with AGENT_BUS_AGENT=${agent}`,
  );
}

/** The name that a call acts as. */
export function actorIn(context: ToolContext, { agent_id, sender, tenant }: ToolArguments): string {
  const asked = agent_id ?? sender ?? context.agent;
  if (typeof asked !== "string") throw new BusError("invalid_request", '"agent_id" must be a string: an agent\'s name');
  const actor = agentName(asked || context.agent);
  if (tenant !== undefined && context.reach !== "token") {
    throw new BusError("forbidden", "these tools act in one tenant: leave tenant out");
  }
  requireReach(context, actor);
  return actor;
}

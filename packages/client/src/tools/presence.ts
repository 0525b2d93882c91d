import { agentName, BusError, quote } from "@agentbus/protocol";
import type { ToolArguments, ToolCall } from "./context.ts";
import { isWithin, requireReach } from "./reach.ts";
import { largestFitting, PEER_NOTICE, render } from "./render.ts";

const LISTED = 200;
/** The long gone would crowd out those that can answer. */
const LISTED_OFFLINE = 10;

/** The name that `bus_join` registers. One that a model asks for goes under the caller's own, which its token allows. */
function joiningName({ agent, actor }: ToolCall, name: unknown): string {
  if (name === undefined) return actor;
  if (typeof name !== "string") throw new BusError("invalid_request", '"name" must be a string, such as "reviewer"');
  const asked = agentName(name);
  return isWithin(agent, asked) ? asked : `${agent}/${asked}`;
}

export async function join(call: ToolCall, { name, ...args }: ToolArguments): Promise<string> {
  const agent_id = joiningName(call, name);
  requireReach(call, agent_id);
  await call.bus.register({ ...args, agent_id });
  const { unread } = await call.bus.call("peek", { agent_id, tenant: args.tenant as string | undefined });
  const naming = agent_id === call.agent ? "" : ` Pass agent_id=${agent_id} in every call from now on.`;
  const next = unread > 0 ? "Call bus_check to read your mail." : "bus_peers lists the others.";
  return render({ agent_id, unread, next_step: `You are ${quote(agent_id)}.${naming} ${next}` });
}

export async function peers({ bus, actor, maxResultBytes, signal }: ToolCall, args: ToolArguments): Promise<string> {
  const { roster, total, ...rest } = await bus.call("roster", { limit: LISTED, ...args }, { signal });
  const online = roster.filter(({ presence }) => presence === "online").length;
  const items = roster
    .slice(0, args.limit === undefined ? online + LISTED_OFFLINE : undefined)
    .map(({ scope: _, capabilities, last_seen, ...agent }) => ({
      ...agent,
      capabilities: capabilities.length > 0 ? capabilities : undefined,
      last_seen: agent.presence === "online" ? undefined : last_seen,
    }));
  const textOf = (count: number): string => {
    const narrow = count < total ? `${total - count} more are not shown: narrow by capability, or set limit. ` : "";
    const next_step = `${narrow}Write to one with bus_send.`;
    return render({ you: actor, notice: PEER_NOTICE, roster: items.slice(0, count), total, ...rest, next_step });
  };
  return textOf(largestFitting(items.length, maxResultBytes, textOf));
}

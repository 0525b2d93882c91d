import {
  type Action,
  agentName,
  BusError,
  hasRole,
  mayActAs,
  quote,
  RESERVED_SENDER,
  type Role,
} from "@agentbus/protocol";

/** What a verified token says. It is plain data, so it can travel with a call. */
export interface Caller {
  readonly sub: string;
  readonly tenant: string;
  readonly roles: readonly Role[];
  /** Globs of the names that it may act as. */
  readonly agents: readonly string[];
  /** The hub's owner may act in any tenant. */
  readonly owner?: boolean;
  /** A linked hub, and the key that it proved. It has no role, and no claim of a client's token sets this. */
  readonly peer?: { readonly id: string; readonly key: string };
}

/** Who one call acts as. */
export interface Actor {
  readonly caller: Caller;
  readonly tenant: string;
  readonly agent: string;
  /** An operator acting as itself sees all of the tenant's messages. Acting as an agent, it sees what that one does. */
  readonly seesAll: boolean;
}

export interface ClaimedIdentity {
  agent_id?: string;
  sender?: string;
  tenant?: string;
}

export function requireRole(caller: Caller, role: Action["role"], what: string): void {
  if (role === "peer") {
    if (caller.peer) return;
    throw new BusError("forbidden", `${what} is for linked hubs alone: an agent uses send, with scope "commons"`);
  }
  if (role === "any" || hasRole(caller.roles, role)) return;
  throw new BusError(
    "forbidden",
    `${what} needs the ${role} role, and this token has ${caller.roles.join(", ") || "none"}: ask the hub's operator for \`agentbus token create NAME --role ${role}\``,
  );
}

function subjectAsAgent({ sub }: Caller): string {
  try {
    return agentName(sub);
  } catch {
    throw new BusError("invalid_request", `the token's subject ${quote(sub)} is not an agent name: pass agent_id`);
  }
}

/** An outside issuer's subject may be no agent's name. That will do for a call that is not made `asAgent`. */
export function actorOf(
  caller: Caller,
  { agent_id, sender, tenant = caller.tenant }: ClaimedIdentity,
  asAgent = true,
): Actor {
  if (agent_id !== undefined && sender !== undefined && agent_id !== sender) {
    throw new BusError(
      "invalid_request",
      `agent_id is ${quote(agent_id)} but sender is ${quote(sender)}: give only one`,
    );
  }
  if (tenant !== caller.tenant && !caller.owner) {
    throw new BusError(
      "forbidden",
      `this token is for tenant ${quote(caller.tenant)}, not ${quote(tenant)}: leave tenant out`,
    );
  }
  const agent = agent_id ?? sender ?? (asAgent ? subjectAsAgent(caller) : caller.sub);
  if (agent === RESERVED_SENDER) {
    throw new BusError("forbidden", `the name ${quote(agent)} is the hub's own: act under another`);
  }
  if (!mayActAs(caller, agent)) {
    throw new BusError(
      "forbidden",
      `this token may not act as ${quote(agent)}: use a name that fits ${caller.agents.join(" or ") || "its agents claim"}`,
    );
  }
  return { caller, tenant, agent, seesAll: agent === caller.sub && hasRole(caller.roles, "operator") };
}

import type { Caller } from "@agentbus/core";
import { agentName, BusError, DEFAULT_TENANT, foldName, ROLES, type Role } from "@agentbus/protocol";
import { explainIssues, fields } from "@agentbus/protocol/actions";
import type { JWTPayload } from "jose";
import { z } from "zod";

/** The `iss` of the tokens that a hub makes. No hub id can equal it, so a JWT signed for a peer is never one. */
export const OWN_ISSUER = "urn:agentbus:hub";

/** A verified token: its caller, and what decides whether it still holds. */
export interface Credential extends Caller {
  readonly id?: string;
  readonly issued: number;
  readonly expires?: number;
}

const claimsSchema = z.object({
  sub: z.string().min(1),
  tenant: fields.tenant.default(DEFAULT_TENANT),
  roles: z.array(z.string()).default(["agent"]),
  agents: z.array(z.string()).optional(),
  owner: z.boolean().optional(),
});

/** The names that a subject may act as by default. One that is no agent's name, such as an address, has none. */
export function defaultAgents(sub: string): string[] {
  try {
    return [agentName(sub), `${agentName(sub)}/*`];
  } catch {
    return [];
  }
}

export function credentialOf(payload: JWTPayload): Credential {
  const parsed = claimsSchema.safeParse(payload);
  if (!parsed.success) {
    const { message } = explainIssues(claimsSchema, payload, parsed.error, "claim");
    throw new BusError("unauthenticated", `the token's claim ${message}`);
  }
  const { sub, tenant, roles, agents = defaultAgents(sub), owner } = parsed.data;
  return {
    sub: foldName(sub),
    tenant,
    // An outside issuer's list also holds the roles of other programs.
    roles: roles.filter((role): role is Role => ROLES.includes(role as Role)),
    agents: agents.map(foldName),
    owner: owner === true && payload.iss === OWN_ISSUER,
    id: payload.jti,
    issued: Math.round((payload.iat ?? 0) * 1000),
    expires: payload.exp === undefined ? undefined : Math.round(payload.exp * 1000),
  };
}

import type { Handlers, Parts } from "@agentbus/core";
import { BusError, DAY, hasRole, mayActAs, quote, RESERVED_SENDER } from "@agentbus/protocol";
import { type Credential, defaultAgents } from "./credential.ts";
import { OWNER } from "./owner.ts";
import type { Tokens } from "./tokens.ts";

const DEFAULT_TTL_MS = 30 * DAY;
const LONGEST_TTL_MS = 3650 * DAY;

export function tokenHandlers(
  { context: { clock }, roster }: Parts,
  tokens: Tokens,
  ownerToken: { id(): string | undefined; afterRevocation(): Promise<void> },
): Handlers<"whoami" | "create_token" | "list_tokens" | "revoke_token"> {
  return {
    whoami: (_, { caller: { sub, tenant, roles, agents } }) => ({
      sub,
      tenant,
      roles: [...roles],
      agents: [...agents],
    }),

    async create_token({ name, roles = ["agent"], agents: globs, ttl = DEFAULT_TTL_MS }, { tenant }) {
      if (name === RESERVED_SENDER || name === OWNER.sub) {
        throw new BusError("invalid_request", `the name ${quote(name)} is the hub's own: choose another`);
      }
      if (ttl > LONGEST_TTL_MS) throw new BusError("invalid_request", '"ttl" is over ten years: choose at most 3650d');
      const agents = globs ?? defaultAgents(name);
      const { token, credential } = await tokens.issue({ sub: name, tenant, roles, agents }, clock.now() + ttl);
      const known = hasRole(roles, "agent") ? [...roster.names(tenant)] : [];
      const existing_agents = known.filter((agent) => mayActAs(credential, agent));
      return { token, info: tokens.describe(credential), existing_agents };
    },

    async list_tokens(_, { tenant }) {
      return { tokens: (await tokens.list(tenant)).map((credential) => tokens.describe(credential)) };
    },

    async revoke_token({ id, name }, { caller, tenant }) {
      if ((id === undefined) === (name === undefined)) {
        throw new BusError("invalid_request", 'give either the token\'s "id" or its "name"');
      }
      const isOwners = tenant === OWNER.tenant && (id === undefined ? name === OWNER.sub : id === ownerToken.id());
      if (isOwners && !caller.owner) throw new BusError("forbidden", "only the owner may revoke the owner's token");
      const matching = (await tokens.list(tenant)).filter(
        (credential) => credential.id === id || credential.sub === name,
      );
      if (id !== undefined) await tokens.revokeId(tenant, id, matching[0]?.expires);
      if (name !== undefined) {
        const known = isOwners ? [...matching, caller as Credential] : matching;
        const latest = known.reduce((time, { issued }) => Math.max(time, issued), 0);
        await tokens.revokeName(tenant, name, latest);
      }
      await ownerToken.afterRevocation();
      return { count: isOwners ? 1 : matching.length };
    },
  };
}

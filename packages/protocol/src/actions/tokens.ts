import { z } from "zod";
import { foldName } from "../names.ts";
import { ROLES } from "../roles.ts";
import { action } from "./define.ts";
import { count, duration, glob, label, name, time } from "./fields.ts";

/** An outside issuer's subject need not be an agent's name. */
const subject = z.string().min(1).max(255).transform(foldName);
const roles = z.array(z.enum(ROLES));

export const tokenInfo = z.object({
  id: z.string(),
  name: z.string(),
  tenant: z.string(),
  roles,
  agents: z.array(z.string()),
  created: time,
  expires: time,
  revoked: z.boolean(),
});

export const tokenActions = {
  whoami: action({
    role: "any",
    help: "Show what your token allows.",
    input: {},
    output: { sub: z.string(), tenant: z.string(), roles, agents: z.array(z.string()) },
  }),
  create_token: action({
    role: "operator",
    help: "Make a token for your tenant.",
    input: {
      name: name.describe("Its subject: the agent that it acts as by default."),
      roles: roles.min(1).optional().describe("Default agent."),
      agents: z.array(glob).min(1).max(64).optional().describe("Globs of names it may act as. Default NAME, NAME/*."),
      ttl: duration.optional().describe("How long it lasts. Default 30d."),
    },
    output: {
      token: z.string(),
      info: tokenInfo,
      existing_agents: z.array(z.string()).describe("The agents on the roster whose mail it can take."),
    },
  }),
  list_tokens: action({
    role: "operator",
    help: "List the unexpired tokens that this hub made. The tokens themselves are not kept.",
    input: {},
    output: { tokens: z.array(tokenInfo) },
  }),
  revoke_token: action({
    role: "operator",
    help: "Revoke a token at once, on open connections too.",
    input: {
      id: label.optional().describe("The token's id (its jti). Give this or name."),
      name: subject.optional().describe("Revoke every token issued so far to this subject, an outside issuer's too."),
    },
    output: { count: count.describe("How many of the tokens that this hub made it matched.") },
  }),
};

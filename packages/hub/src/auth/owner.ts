import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_TENANT, HOME_FILES } from "@agentbus/protocol";
import { writeHomeFile } from "../home.ts";
import type { Credential } from "./credential.ts";
import type { Grant, Tokens } from "./tokens.ts";
import type { Verifier } from "./verifier.ts";

export const OWNER: Grant = { sub: "owner", tenant: DEFAULT_TENANT, roles: ["operator"], agents: ["*"], owner: true };

export interface OwnerToken {
  readonly token: string;
  readonly credential: Credential;
}

/** The token in the home, which is replaced if it is missing, not this key's, or revoked. */
export async function ensureOwnerToken(home: string, tokens: Tokens, verifier: Verifier): Promise<OwnerToken> {
  const path = join(home, HOME_FILES.ownerToken);
  const token = existsSync(path) ? readFileSync(path, "utf8").trim() : "";
  const credential = await Promise.resolve(verifier.verify(`Bearer ${token}`)).catch(() => undefined);
  if (credential?.owner && !tokens.lapse(credential)) return { token, credential };
  const fresh = await tokens.issue(OWNER);
  writeHomeFile(home, HOME_FILES.ownerToken, `${fresh.token}\n`);
  return fresh;
}

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_TENANT, HOME_FILES, Turns } from "@agentbus/protocol";
import { writeHomeFile } from "../home.ts";
import type { Service } from "../service.ts";
import type { Credential } from "./credential.ts";
import type { Grant, Tokens } from "./tokens.ts";
import type { Verifier } from "./verifier.ts";

export const OWNER: Grant = { sub: "owner", tenant: DEFAULT_TENANT, roles: ["operator"], agents: ["*"], owner: true };

export interface OwnerToken {
  readonly token: string;
  readonly credential: Credential;
}

/** The given token, or a new one if it is missing, not this key's, or revoked. */
export async function soundOwnerToken(token: string, tokens: Tokens, verifier: Verifier): Promise<OwnerToken> {
  const credential = await Promise.resolve(verifier.verify(`Bearer ${token}`)).catch(() => undefined);
  return credential?.owner && !tokens.lapse(credential) ? { token, credential } : tokens.issue(OWNER);
}

/** The owner token in a home. Each replica has its own, and since they share a key it works at all of them. */
export class OwnerFile {
  /** Set by the first `keep`. */
  current!: OwnerToken;
  readonly #turns = new Turns();

  constructor(private readonly home: string) {}

  /** Replaces the token unless it still holds. */
  keep(service: Pick<Service, "ownerToken">): Promise<void> {
    return this.#turns.take(HOME_FILES.ownerToken, async () => {
      const path = join(this.home, HOME_FILES.ownerToken);
      const stored = existsSync(path) ? readFileSync(path, "utf8").trim() : "";
      this.current = await service.ownerToken(stored);
      if (this.current.token !== stored) writeHomeFile(this.home, HOME_FILES.ownerToken, `${this.current.token}\n`);
    });
  }
}

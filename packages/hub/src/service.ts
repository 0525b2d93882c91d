import type { Doors } from "@agentbus/core";
import type { Credential } from "./auth/credential.ts";
import type { OwnerToken } from "./auth/owner.ts";

/** All that the surfaces ask of the core, whether it runs in this process or in another replica. */
export interface Service {
  readonly doors: Doors;
  /** The credential in an `Authorization` header. Rejects unless it holds now. */
  authenticate(authorization: string | undefined): Promise<Credential>;
  /** The given owner token if it still holds, or else a new one. */
  ownerToken(current: string): Promise<OwnerToken>;
  /** Rejects if messages cannot be taken. The reason is safe to show to those without a token. */
  checkReady(): Promise<void>;
}

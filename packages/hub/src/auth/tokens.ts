import type { KeyObject } from "node:crypto";
import type { Caller, Context } from "@agentbus/core";
import { BusError, formatTime, type TokenInfo, timeOrderedId } from "@agentbus/protocol";
import { type StateWrite, scanAll } from "@agentbus/storage";
import { SignJWT } from "jose";
import { type Credential, OWN_ISSUER } from "./credential.ts";
import { expired } from "./verifier.ts";

export type Grant = Omit<Caller, "peer">;

const ISSUED = "token/";
const REVOKED = "revoked/";

const idKey = (tenant: string, id: string | undefined): string => `${REVOKED}${tenant}/id/${id}`;
const nameKey = (tenant: string, sub: string): string => `${REVOKED}${tenant}/name/${sub}`;

/** Makes, lists and revokes tokens. Only what a token says is stored, never the token. */
export class Tokens {
  /** For each revoked id or name, the time up to which its tokens were issued. */
  readonly #revoked = new Map<string, number>();

  constructor(
    private readonly context: Context,
    private readonly key: KeyObject,
  ) {}

  async load(): Promise<void> {
    for await (const [key, time] of scanAll(this.context.storage.state, REVOKED)) this.#revoked.set(key, Number(time));
  }

  isRevoked({ tenant, id, sub, issued }: Credential): boolean {
    if (this.#revoked.size === 0) return false;
    return this.#revoked.has(idKey(tenant, id)) || issued <= (this.#revoked.get(nameKey(tenant, sub)) ?? -1);
  }

  /** Why a token that was verified earlier no longer holds, if it does not. */
  lapse(credential: Credential): BusError | undefined {
    if (credential.expires !== undefined && credential.expires <= this.context.clock.now()) return expired();
    if (!this.isRevoked(credential)) return undefined;
    return new BusError("unauthenticated", "the token has been revoked: ask the hub's operator for a new one");
  }

  /** With no `expires` the token lasts until it is revoked, and is not listed. */
  async issue(grant: Grant, expires?: number): Promise<{ token: string; credential: Credential }> {
    const { sub, tenant, roles, agents, owner } = grant;
    const { clock, storage } = this.context;
    const issued = Math.max(clock.now(), (this.#revoked.get(nameKey(tenant, sub)) ?? 0) + 1);
    const credential = { ...grant, id: timeOrderedId(issued), issued, expires };
    const times = { iat: issued / 1000, exp: expires && expires / 1000 };
    const token = await new SignJWT({
      iss: OWN_ISSUER,
      sub,
      jti: credential.id,
      tenant,
      roles,
      agents,
      owner,
      ...times,
    })
      .setProtectedHeader({ alg: "EdDSA" })
      .sign(this.key);
    const record = { key: `${ISSUED}${tenant}/${credential.id}`, value: JSON.stringify(credential), expires };
    if (expires !== undefined) await storage.commit({ stateWrites: [record] });
    return { token, credential };
  }

  async list(tenant: string): Promise<Credential[]> {
    const credentials: Credential[] = [];
    for await (const [, value] of scanAll(this.context.storage.state, `${ISSUED}${tenant}/`))
      credentials.push(JSON.parse(value));
    return credentials;
  }

  describe(credential: Credential): TokenInfo {
    const { id = "", sub, tenant, roles, agents, issued, expires = issued } = credential;
    const times = { created: formatTime(issued), expires: formatTime(expires) };
    return {
      id,
      name: sub,
      tenant,
      roles: [...roles],
      agents: [...agents],
      ...times,
      revoked: this.isRevoked(credential),
    };
  }

  /** `expires` is when the token would have, after which its revocation need not be kept. */
  revokeId(tenant: string, id: string, expires: number | undefined): Promise<void> {
    return this.#revoke({ key: idKey(tenant, id), value: "0", expires });
  }

  /** Revokes every token of this subject that was issued up to now, or up to `latest` if that is later. */
  revokeName(tenant: string, sub: string, latest: number): Promise<void> {
    return this.#revoke({ key: nameKey(tenant, sub), value: String(Math.max(this.context.clock.now(), latest)) });
  }

  async #revoke(write: StateWrite): Promise<void> {
    // In force first: a disk that cannot store it is no reason to go on trusting the token.
    this.#revoked.set(write.key, Number(write.value));
    await this.context.storage.commit({ stateWrites: [write] });
  }
}

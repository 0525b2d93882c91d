import { createPublicKey, type KeyObject } from "node:crypto";
import { BusError, type Clock, errorMessage, quote } from "@agentbus/protocol";
import { createRemoteJWKSet, decodeJwt, errors, type JWTPayload, jwtVerify } from "jose";
import type { Settings } from "../config/schema.ts";
import { type Credential, credentialOf, OWN_ISSUER } from "./credential.ts";

const CACHED_TOKENS = 50_000;
const REMEDY = "get one with `agentbus token create NAME`";

type Verify = (token: string, currentDate: Date) => Promise<{ payload: JWTPayload }>;

export function expired(): BusError {
  return new BusError("unauthenticated", `the token has expired: ${REMEDY}`);
}

/** Checks a token's signature once. Whether it has since expired or been revoked is checked on each call. */
export class Verifier {
  readonly #issuers = new Map<unknown, Verify>();
  readonly #verified = new Map<string, Credential>();

  constructor(
    key: KeyObject,
    outside: Settings["issuers"],
    private readonly clock: Clock,
    /** The credential of a token that a linked hub signed, and nothing for any other. */
    private readonly peerCredential: (token: string) => Promise<Credential | undefined>,
  ) {
    for (const { issuer, audience, jwks_url } of outside) {
      const keys = createRemoteJWKSet(new URL(jwks_url));
      this.#issuers.set(issuer, (token, currentDate) => {
        return jwtVerify(token, keys, { issuer, audience, currentDate, requiredClaims: ["exp"] });
      });
    }
    const publicKey = createPublicKey(key);
    this.#issuers.set(OWN_ISSUER, (token, currentDate) =>
      jwtVerify(token, publicKey, { algorithms: ["EdDSA"], currentDate }),
    );
  }

  /** The credential in an `Authorization` header. A client's is a promise only the first time that it is seen. */
  verify(authorization: string | undefined): Credential | Promise<Credential> {
    return this.#verified.get(authorization ?? "") ?? this.#verifyAfresh(authorization ?? "");
  }

  async #verifyAfresh(authorization: string): Promise<Credential> {
    const [, token] = /^bearer +(\S+) *$/i.exec(authorization) ?? [];
    if (token === undefined) {
      throw new BusError("unauthenticated", `the header "Authorization: Bearer TOKEN" is missing: ${REMEDY}`);
    }
    // A peer's is not kept here, since which of its keys proves it changes when a new one is pinned.
    const peer = await this.peerCredential(token);
    if (peer) return peer;
    const credential = credentialOf(await this.#payloadOf(token));
    if (this.#verified.size >= CACHED_TOKENS) this.#verified.clear();
    this.#verified.set(authorization, credential);
    return credential;
  }

  async #payloadOf(token: string): Promise<JWTPayload> {
    try {
      const { iss } = decodeJwt(token);
      const verify = this.#issuers.get(iss);
      if (!verify) throw new errors.JWTInvalid(`this hub does not know its issuer ${quote(iss)}`);
      return (await verify(token, new Date(this.clock.now()))).payload;
    } catch (error) {
      if (error instanceof errors.JWTExpired) throw expired();
      const keysAreMissing = !(error instanceof errors.JOSEError) || /JWKS_(TIMEOUT|INVALID)|GENERIC/.test(error.code);
      if (keysAreMissing) {
        throw new BusError(
          "unavailable",
          `cannot fetch the keys of the token's issuer (${errorMessage(error)}): retry later`,
        );
      }
      throw new BusError("unauthenticated", `the token is not valid here (${error.message}): ${REMEDY}`);
    }
  }
}

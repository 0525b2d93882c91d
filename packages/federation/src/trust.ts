import type { KeyObject } from "node:crypto";
import type { Caller, Context } from "@agentbus/core";
import { BusError, DEFAULT_TENANT, HOUR, MINUTE, quote, SECOND } from "@agentbus/protocol";
import { MAX_HUB_KEYS } from "@agentbus/protocol/actions";
import { decodeJwt, errors, type JWTPayload, jwtVerify, SignJWT } from "jose";
import { publicKeyFrom } from "./keys.ts";
import type { Peer } from "./peer.ts";
import type { Peers } from "./peers.ts";

// A hub proves itself with a JWT that names it and one peer. While it changes its key it signs with its oldest key and
// puts a token by each newer one in the claim `also`, so a peer accepts it whichever of them it has pinned.

// A token in use has at least eight minutes left, which is how far a peer's clock may be ahead.
const LIFETIME_MS = 10 * MINUTE;
const RENEWAL_MS = 2 * MINUTE;
const LONGEST_LIFETIME_MS = HOUR + LIFETIME_MS;

export interface PeerCredential extends Caller {
  readonly issued: number;
  readonly expires: number;
}

interface Proven {
  readonly token: string;
  readonly key: string;
  readonly expires: number;
}

function claimsOf(token: string): JWTPayload {
  try {
    return decodeJwt(token);
  } catch {
    return {};
  }
}

/** Signs this hub's tokens for its peers, and checks theirs. */
export class Trust {
  readonly #signed = new Map<string, { token: Promise<string>; time: number; keys: readonly KeyObject[] }>();
  /** Each peer's latest token. A change to a peer makes a new object, so its token is then checked against the new keys. */
  readonly #proven = new WeakMap<Peer, Proven>();

  constructor(
    private readonly context: Pick<Context, "hubId" | "clock">,
    private readonly peers: Peers,
    /** This hub's private keys that are in force, the oldest first. */
    private readonly ownKeys: () => readonly KeyObject[],
  ) {}

  tokenFor(peerId: string): Promise<string> {
    const [time, keys] = [this.context.clock.now(), this.ownKeys()];
    const last = this.#signed.get(peerId);
    const sameKeys = last?.keys.length === keys.length && last.keys.every((key, index) => key === keys[index]);
    if (sameKeys && Math.abs(time - last.time) < RENEWAL_MS) return last.token;
    const token = this.#sign(peerId, time, keys);
    this.#signed.set(peerId, { token, time, keys });
    return token;
  }

  async #sign(aud: string, time: number, [oldest, ...newer]: readonly KeyObject[]): Promise<string> {
    const iat = Math.floor(time / SECOND);
    const claims = { iss: this.context.hubId, aud, iat, exp: iat + LIFETIME_MS / SECOND };
    const sign = (key: KeyObject, also?: string[]): Promise<string> =>
      new SignJWT({ ...claims, also }).setProtectedHeader({ alg: "EdDSA" }).sign(key);
    const also = await Promise.all(newer.map((key) => sign(key)));
    return sign(oldest as KeyObject, also.length > 0 ? also : undefined);
  }

  /** The credential of the peer that signed a token, or nothing for a client's token. Rejects if it is false. */
  async credentialOf(token: string): Promise<PeerCredential | undefined> {
    const { iss, sub } = claimsOf(token);
    const peer = this.peers.get(String(iss));
    // A client's token has a subject, or at least an issuer that is a URI, which no hub id is.
    if (!peer && (iss === undefined || sub !== undefined || String(iss).includes(":"))) return undefined;
    if (!peer) {
      throw new BusError(
        "unauthenticated",
        `the hub that answers there has no peer ${quote(iss)}: its operator must run \`agentbus hub add\` too`,
      );
    }
    const { key, expires } = await this.checkProof(peer, token);
    const nobody = { sub: `hub:${peer.id}`, tenant: DEFAULT_TENANT, roles: [], agents: [] };
    return { ...nobody, peer: { id: peer.id, key }, issued: this.context.clock.now(), expires };
  }

  /** Rejects unless the hub that signed the token holds one of the peer's keys. */
  async checkProof(peer: Peer, token: string): Promise<Proven> {
    const last = this.#proven.get(peer);
    if (last?.token === token && last.expires > this.context.clock.now()) return last;
    const proven = await this.#verify(peer, token);
    this.#proven.set(peer, proven);
    return proven;
  }

  async #verify(peer: Peer, token: string): Promise<Proven> {
    const { hubId, clock } = this.context;
    const { also } = claimsOf(token);
    const tokens = [token, ...(Array.isArray(also) ? also : [])].slice(0, MAX_HUB_KEYS);
    const expected = { algorithms: ["EdDSA"], issuer: peer.id, audience: hubId, requiredClaims: ["exp"] };
    const refusal = (fault: string): BusError =>
      new BusError("unauthenticated", `the hub ${quote(hubId)} cannot accept the token of ${quote(peer.id)}: ${fault}`);
    for (const key of peer.key) {
      for (const each of tokens) {
        const verified = await jwtVerify(each, publicKeyFrom(key), {
          ...expected,
          currentDate: new Date(clock.now()),
        }).catch((error) => {
          if (error instanceof errors.JWSSignatureVerificationFailed) return undefined;
          if (error instanceof errors.JWTExpired) throw refusal("it has expired, so compare the two hubs' clocks");
          throw refusal(`${error.message}, so check the id and url of the peer at both ends`);
        });
        if (!verified) continue;
        const expires = (verified.payload.exp as number) * SECOND;
        if (expires <= clock.now() + LONGEST_LIFETIME_MS) return { token, key, expires };
        throw refusal("it lasts over an hour, so compare the two hubs' clocks");
      }
    }
    throw refusal(
      `it is not signed with the pinned key, so pin the one that \`agentbus hub key\` prints at ${peer.id}`,
    );
  }
}

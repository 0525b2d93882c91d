import { createHash, createPublicKey, hkdfSync, type KeyObject } from "node:crypto";

/**
 * Replicas talk over TLS with a shared key, so each end proves that it has `hub.key` and no certificate is needed.
 * TLS 1.3 would let a server show a certificate instead.
 */
export const SHARED_KEY_TLS = { ciphers: "ECDHE-PSK-CHACHA20-POLY1305", maxVersion: "TLSv1.2" } as const;

/** It differs for each lease, so a follower can reach no holder but the one that Redis named. */
export function linkSecret(key: KeyObject, leaseToken: string): Buffer {
  const seed = key.export({ type: "pkcs8", format: "der" });
  return Buffer.from(hkdfSync("sha256", seed, leaseToken, "agentbus replica link", 32));
}

export function keyIdOf(key: KeyObject): string {
  const publicKey = createPublicKey(key).export({ type: "spki", format: "der" });
  return createHash("sha256").update(publicKey).digest("hex").slice(0, 32);
}

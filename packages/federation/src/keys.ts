import { createHash, createPublicKey, type KeyObject } from "node:crypto";

/** The public half of a hub's key, as operators pass it around. */
export function publicKeyText(privateKey: KeyObject): string {
  return createPublicKey(privateKey).export({ format: "jwk" }).x as string;
}

export function publicKeyFrom(text: string): KeyObject {
  return createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x: text } });
}

/** The first 128 bits of the key's SHA-256, in groups that can be read out over a call. */
export function fingerprint(keyText: string): string {
  const digest = createHash("sha256").update(Buffer.from(keyText, "base64url")).digest("hex");
  return digest.slice(0, 32).replace(/.{4}(?!$)/g, "$&-");
}

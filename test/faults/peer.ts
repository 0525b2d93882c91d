import { generateKeyPairSync } from "node:crypto";
import { publicKeyText } from "@agentbus/federation";
import { SECOND } from "@agentbus/protocol";
import { SignJWT } from "jose";

/** The config of a hub, berlin, whose peer paris is the test itself, and that peer's token. */
export function peerOfTest() {
  const { privateKey } = generateKeyPairSync("ed25519");
  return {
    config: { hub_id: "berlin", peers: [{ id: "paris", key: publicKeyText(privateKey) }] },
    token: (now: number) =>
      new SignJWT({ iss: "paris", aud: "berlin", exp: Math.floor(now / SECOND) + 600 })
        .setProtectedHeader({ alg: "EdDSA" })
        .sign(privateKey),
  };
}

import { generateKeyPairSync } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** The homes of replicas, with one key, under `parent`. They are made the first time. */
export function replicaHomes(parent: string, count: number) {
  const key = generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" });
  return Array.from({ length: count }, (_, index) => {
    const home = join(parent, `replica-${index}`);
    mkdirSync(home, { recursive: true });
    if (!existsSync(join(home, "hub.key"))) writeFileSync(join(home, "hub.key"), key);
    return home;
  });
}

import { createPrivateKey, generateKeyPairSync, type KeyObject } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { errorMessage, HOME_FILES, hubId, randomTag } from "@agentbus/protocol";
import { ConfigError } from "./config/yaml-file.ts";

export const KEY_FILE = "hub.key";
export const ID_FILE = "hub.id";
export const LINK_KEYS_FILE = "link-keys.json";
export const SECRET_FILES = [KEY_FILE, LINK_KEYS_FILE, HOME_FILES.ownerToken];

export function makeHome(home: string): void {
  mkdirSync(home, { recursive: true, mode: 0o700 });
}

/** Puts a private file in place whole, so that no reader or crash ever sees half of it. */
export function writeHomeFile(home: string, file: string, text: string, place: typeof renameSync = renameSync): void {
  const draft = join(home, `.${file}.${randomTag()}`);
  try {
    writeFileSync(draft, text, { mode: 0o600, flush: true });
    place(draft, join(home, file));
  } finally {
    rmSync(draft, { force: true });
  }
}

/** A file's text, which is first made by `create` if there is none. Of several that race, one wins and all read that. */
function readOrCreate(home: string, file: string, create: () => string): string {
  const path = join(home, file);
  try {
    if (!existsSync(path)) writeHomeFile(home, file, create(), linkSync);
  } catch (error) {
    if (!existsSync(path)) throw error;
  }
  return readFileSync(path, "utf8").trim();
}

/** The hub's Ed25519 key, which signs its tokens. */
export function loadKey(home: string): KeyObject {
  const pem = readOrCreate(home, KEY_FILE, () => {
    return generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" }).toString();
  });
  try {
    const key = createPrivateKey(pem);
    if (key.asymmetricKeyType === "ed25519") return key;
    throw new Error(`it is ${key.asymmetricKeyType}`);
  } catch (error) {
    throw new ConfigError(
      `${join(home, KEY_FILE)} is not an Ed25519 private key (${errorMessage(error)}): restore it, or delete it to void every token`,
    );
  }
}

function newHubId(): string {
  const [machine = ""] = hostname().toLowerCase().split(".");
  const label = machine.replace(/[^a-z0-9]+/g, "-").replace(/^-/, "");
  return `${label.slice(0, 24) || "hub"}-${randomTag().slice(0, 4)}`;
}

/** The configured id, or else the one that the first start stored. */
export function loadHubId(home: string, configured: string | undefined): string {
  return configured ?? hubId(readOrCreate(home, ID_FILE, () => `${newHubId()}\n`));
}

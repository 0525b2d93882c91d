import { createPrivateKey, generateKeyPairSync, type KeyObject } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { publicKeyText } from "@agentbus/federation";
import { type Clock, formatTime } from "@agentbus/protocol";
import { MAX_HUB_KEYS } from "@agentbus/protocol/actions";
import { ConfigError } from "../config/yaml-file.ts";
import { LINK_KEYS_FILE, loadKey, writeHomeFile } from "../home.ts";

interface LinkKey {
  readonly key: KeyObject;
  /** When its overlap ends. The current key has none. */
  readonly until?: number;
}

/**
 * The keys that a hub signs with for its peers. At first that is `hub.key`. Clients' tokens depend on that one too, so
 * a rotation leaves it alone and keeps the keys for links in a file of their own.
 */
export class LinkKeys {
  readonly file: string;
  #keys: LinkKey[] = [];

  constructor(
    private readonly home: string,
    private readonly clock: Clock,
  ) {
    this.file = join(home, LINK_KEYS_FILE);
    this.load();
  }

  load(): void {
    this.#keys = existsSync(this.file) ? this.#read() : [{ key: loadKey(this.home) }];
  }

  #read(): LinkKey[] {
    try {
      const stored: { pem: string; until?: string }[] = JSON.parse(readFileSync(this.file, "utf8"));
      const keys = stored.map(({ pem, until }) => ({
        key: createPrivateKey(pem),
        until: until ? Date.parse(until) : undefined,
      }));
      if (keys.length > 0 && keys.at(-1)?.until === undefined) return keys;
    } catch {
      // The parser's own words could quote a private key.
    }
    throw new ConfigError(`${this.file} is damaged: restore it, or delete it to go back to hub.key`);
  }

  #inForce(): LinkKey[] {
    return this.#keys.filter(({ until }) => until === undefined || until > this.clock.now());
  }

  /** The oldest first. */
  inForce(): KeyObject[] {
    return this.#inForce().map(({ key }) => key);
  }

  /** The public key for peers to pin. */
  get current(): string {
    return publicKeyText(this.#keys.at(-1)?.key as KeyObject);
  }

  /** Makes a new key. The ones before it go on working for at most `overlapMs`. */
  rotate(overlapMs: number): void {
    const end = this.clock.now() + overlapMs;
    const retiring = overlapMs > 0 ? this.#inForce() : [];
    if (retiring.length >= MAX_HUB_KEYS) {
      throw new ConfigError(
        `${MAX_HUB_KEYS} keys are in force already: wait for an overlap to end, or use --overlap 0`,
      );
    }
    const keys: LinkKey[] = [
      ...retiring.map(({ key, until = end }) => ({ key, until: Math.min(until, end) })),
      { key: generateKeyPairSync("ed25519").privateKey },
    ];
    const stored = keys.map(({ key, until }) => {
      return { pem: key.export({ type: "pkcs8", format: "pem" }), until: until && formatTime(until) };
    });
    writeHomeFile(this.home, LINK_KEYS_FILE, `${JSON.stringify(stored, null, 2)}\n`);
    this.#keys = keys;
  }
}

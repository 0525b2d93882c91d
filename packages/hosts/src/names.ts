import { randomInt } from "node:crypto";
import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { isRunning } from "@agentbus/client/bridge";
import { foldName, randomTag } from "@agentbus/protocol";
import { fileName, readRecord, writeRecord } from "./records.ts";

// biome-ignore format: a list of words
const ANIMALS = [
  "badger", "beaver", "bison", "crane", "dingo", "egret", "falcon", "ferret", "finch", "gecko", "heron", "ibis",
  "jackal", "koala", "lemur", "llama", "lynx", "marten", "moose", "newt", "otter", "owl", "panda", "puffin",
  "quail", "raven", "robin", "seal", "tapir", "walrus", "wren", "zebra",
];

/** The bridge on this machine that last held a name. */
interface Holder {
  pid: number;
  instance: string;
}

export const namesFolder = (home: string): string => join(home, "hosts", "names");

const folderOf = (home: string, name: string): string => join(namesFolder(home), fileName(name));

/** `hub` is its URL, or empty for the home's own. */
const recordPath = (home: string, name: string, kind: "chosen" | "holder", hub: string): string =>
  join(folderOf(home, name), `${kind}-${fileName(hub).slice(-64)}`);

/** A name such as `shop-otter-k3f`, after the project's folder, which no conversation on this machine has had. */
export function freshName(home: string, project: string): string {
  const words = foldName(basename(project))
    .replace(/\p{DI}/gu, "")
    .match(/[\p{L}\p{M}\p{Nd}]+/gu) ?? ["agent"];
  const prefix = [...words.join("-")].slice(0, 16).join("").replace(/-$/, "");
  for (;;) {
    const name = `${prefix}-${ANIMALS[randomInt(ANIMALS.length)]}-${randomTag().slice(0, 3)}`;
    if (mkdirSync(folderOf(home, name), { recursive: true, mode: 0o700 })) return name;
  }
}

/** Notes that a conversation asked for this name at this hub, so that a later one may ask for it again. */
export function noteChosen(home: string, name: string, hub: string): void {
  writeRecord(recordPath(home, name, "chosen", hub), {});
}

export function wasChosen(home: string, name: string, hub: string): boolean {
  return existsSync(recordPath(home, name, "chosen", hub));
}

/**
 * The hub lets one instance hold a name, and frees it only after a long silence. A bridge that takes over from one that
 * was killed need not wait: it goes on as the same instance.
 */
export class NameHold {
  readonly instance: string;
  readonly #path: string;

  constructor(home: string, name: string, hub: string) {
    this.#path = recordPath(home, name, "holder", hub);
    const last = readRecord<Holder>(this.#path);
    const isHeir = last && !isRunning(last.pid) && this.#takeRecord();
    this.instance = isHeir ? last.instance : `pid-${process.pid}-${randomTag().slice(0, 4)}`;
  }

  /** Of two bridges that find the same dead holder, only one can move its record. */
  #takeRecord(): boolean {
    const moved = `${this.#path}.${process.pid}`;
    try {
      renameSync(this.#path, moved);
      rmSync(moved);
      return true;
    } catch {
      return false;
    }
  }

  /** The hub has given this instance the name. */
  note(): void {
    writeRecord(this.#path, { pid: process.pid, instance: this.instance });
  }
}

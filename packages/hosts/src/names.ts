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

/** Notes that a conversation asked for this name, so that a later one may ask for it again. */
export function noteChosen(home: string, name: string): void {
  writeRecord(join(folderOf(home, name), "chosen"), {});
}

export function wasChosen(home: string, name: string): boolean {
  return existsSync(join(folderOf(home, name), "chosen"));
}

/**
 * The hub lets one instance hold a name, and frees it only after a long silence. A bridge that takes over from one that
 * was killed need not wait: it goes on as the same instance.
 */
export class NameHold {
  readonly instance: string;
  readonly #path: string;

  constructor(home: string, name: string, hub: string) {
    this.#path = join(folderOf(home, name), `holder-${fileName(hub).slice(-64)}`);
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

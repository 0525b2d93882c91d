import { chmodSync, existsSync, mkdirSync, realpathSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { BusError } from "@agentbus/protocol";
import { readIfThere } from "../records.ts";

/** A host's config file, edited as text in memory, so that all but the edit stays as its owner wrote it. */
export class ConfigFile {
  /** One line for each change: `+` or `-`, where, and what. */
  readonly changes: string[] = [];
  protected text: string;
  protected readonly newline: string;
  readonly #original: string;
  readonly #mark: string;

  constructor(readonly path: string) {
    const saved = readIfThere(path) ?? "";
    this.#mark = saved.startsWith("\ufeff") ? "\ufeff" : "";
    this.text = this.#original = saved.slice(this.#mark.length);
    this.newline = saved.includes("\r\n") ? "\r\n" : "\n";
    if (/[\0\ufffd]/.test(saved)) throw this.fault("it is not UTF-8 text");
  }

  protected fault(what: string): BusError {
    return new BusError(
      "invalid_request",
      `cannot edit ${this.path}: ${what}. Mend that and try again; no file was changed`,
    );
  }

  /** Writes it whole, through any link and with its mode. A file that has nothing left in it is removed. */
  save(): void {
    if (this.text === this.#original) return;
    const exists = existsSync(this.path);
    const target = exists ? realpathSync(this.path) : this.path;
    if (/^\s*(\{\s*\})?\s*$/.test(this.text) && target === this.path) {
      rmSync(target, { force: true });
      return;
    }
    mkdirSync(dirname(target), { recursive: true });
    const draft = `${target}.agentbus-${process.pid}`;
    writeFileSync(draft, this.#mark + this.text, { flush: true, mode: exists ? 0o600 : 0o666 });
    if (exists) chmodSync(draft, statSync(target).mode);
    renameSync(draft, target);
  }
}

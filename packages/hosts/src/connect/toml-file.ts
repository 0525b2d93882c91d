import { isDeepStrictEqual } from "node:util";
import { errorMessage } from "@agentbus/protocol";
import { parse, stringify, type TomlError } from "smol-toml";
import { ConfigFile } from "./config-file.ts";

type Table = Record<string, unknown>;

const OWN_HEADER = /^\s*\[\s*["']?mcp_servers["']?\s*\.\s*["']?agentbus["']?\s*[.\]]/;
const HEADER = /^\s*\[.*\]\s*(#.*)?$/;

const plain = (value: unknown): Table =>
  JSON.parse(JSON.stringify(value, (_, each) => (typeof each === "bigint" ? `${each}` : each)));

/** Codex's `config.toml`, in which only the table `mcp_servers.agentbus` is ever touched. */
export class TomlFile extends ConfigFile {
  /** The bus's own table, and everything else. */
  #parts(text: string): { own: Table | undefined; rest: Table } {
    const { mcp_servers, ...rest } = plain(parse(text, { integersAsBigInt: "asNeeded" }));
    const { agentbus, ...servers } = (mcp_servers ?? {}) as Table;
    return { own: agentbus as Table | undefined, rest: { ...rest, servers } };
  }

  /** The text without the table's lines. Comments stay, and so do the blank lines that lead to the next table. */
  #without(): string {
    const kept: string[] = [];
    let inside = false;
    for (const line of this.text.split(/(?<=\n)/)) {
      if (HEADER.test(line.trimEnd())) {
        inside = OWN_HEADER.test(line);
        if (inside && kept.at(-1)?.trim() === "") kept.pop();
      }
      if (!inside || /^\s*(#|$)/.test(line)) kept.push(line);
    }
    return kept.join("");
  }

  /** Sets these keys of the table and keeps its others, or with none removes it. */
  setServer(keys: Table | undefined): void {
    let before: { own: Table | undefined; rest: Table };
    try {
      before = this.#parts(this.text);
    } catch (error) {
      throw this.fault(`line ${(error as TomlError).line} is not TOML (${errorMessage(error).split("\n")[0]})`);
    }
    const own = keys && { ...before.own, ...keys };
    if (isDeepStrictEqual(own, before.own)) return;
    const rest = this.#without();
    const gap = rest === "" ? "" : this.newline.repeat(rest.endsWith("\n") ? 1 : 2);
    const table = own && `${stringify({ mcp_servers: { agentbus: own } }).trim()}\n`.replaceAll("\n", this.newline);
    const text = table ? rest + gap + table : rest;
    if (!this.#means(text, { own, rest: before.rest })) {
      throw this.fault("its mcp_servers are not written as tables of the form [mcp_servers.NAME]");
    }
    this.text = text;
    this.changes.push(keys ? `+ mcp_servers.agentbus: ${JSON.stringify(keys)}` : "- mcp_servers.agentbus");
  }

  /** TOML has other ways to write a table than the one that is edited here, so each edit is read back. */
  #means(text: string, expected: object): boolean {
    try {
      return isDeepStrictEqual(this.#parts(text), expected);
    } catch {
      return false;
    }
  }
}

import { isDeepStrictEqual } from "node:util";
import jsonc, { type JSONPath, type Node, type ParseError } from "jsonc-parser";
import { ConfigFile } from "./config-file.ts";

/** A comma, behind any white space and comments. */
const NEXT_COMMA = /^(?:\s|\/\/[^\n]*\n|\/\*(?:(?!\*\/)[\s\S])*\*\/)*,/;

const endOf = ({ offset, length }: Node): number => offset + length;

/** JSON that may have comments. The parser's own editor is not used: it lays neighbours out afresh and drops comments. */
export class JsonFile extends ConfigFile {
  #root(): Node | undefined {
    const errors: ParseError[] = [];
    const root = jsonc.parseTree(this.text, errors, { allowTrailingComma: true, allowEmptyContent: true });
    const [error] = errors;
    if (!error) return root;
    const line = this.text.slice(0, error.offset).split("\n").length;
    throw this.fault(`line ${line} is not JSON (${jsonc.printParseErrorCode(error.error)})`);
  }

  #node(path: JSONPath): Node | undefined {
    const root = this.#root();
    return root && jsonc.findNodeAtLocation(root, path);
  }

  get(path: JSONPath): unknown {
    const node = this.#node(path);
    return node && JSON.parse(JSON.stringify(jsonc.getNodeValue(node)));
  }

  #splice(start: number, end: number, text = ""): void {
    this.text = this.text.slice(0, start) + text + this.text.slice(end);
  }

  /** Adds a last member to the object at `path`, or with no `key` to the list, and makes what is missing on the way. */
  #add(path: JSONPath, key: string | undefined, value: unknown): void {
    if (!this.#root()) this.text += `${this.text.trim() ? this.newline : ""}{}${this.newline}`;
    const parent = this.#node(path);
    if (!parent) {
      this.#add(path.slice(0, -1), path.at(-1) as string, key === undefined ? [value] : { [key]: value });
      return;
    }
    if (parent.type !== (key === undefined ? "array" : "object")) {
      throw this.fault(`${path.join(".") || "its top level"} is not ${key === undefined ? "a list" : "an object"}`);
    }
    const unit = /^[ \t]+(?=")/m.exec(this.text)?.[0] ?? "  ";
    const start = this.newline + unit.repeat(path.length + 1);
    const member = `${key === undefined ? "" : `"${key}": `}${JSON.stringify(value, null, unit)}`.replaceAll(
      "\n",
      start,
    );
    const last = parent.children?.at(-1);
    const hasComma = last && NEXT_COMMA.test(this.text.slice(endOf(last)));
    const at = this.text.slice(0, endOf(parent) - 1).trimEnd().length;
    const close = last || at < endOf(parent) - 1 ? "" : this.newline + unit.repeat(path.length);
    this.#splice(at, at, `${start}${member}${hasComma ? "," : ""}${close}`);
    if (last && !hasComma) this.#splice(endOf(last), endOf(last), ",");
  }

  append(path: JSONPath, value: unknown): void {
    this.#add(path, undefined, value);
    this.changes.push(`+ ${path.join(".")}: ${JSON.stringify(value)}`);
  }

  set(path: JSONPath, value: unknown): void {
    if (isDeepStrictEqual(this.get(path), value)) return;
    const old = this.#node(path);
    if (old) this.#splice(old.offset, endOf(old), JSON.stringify(value));
    else this.#add(path.slice(0, -1), path.at(-1) as string, value);
    this.changes.push(`+ ${path.join(".")}: ${JSON.stringify(value)}`);
  }

  /** Removes a member, and the lists and objects around it that this leaves empty. */
  remove(path: JSONPath): void {
    if (!this.#node(path)) return;
    this.#cut(path);
    this.changes.push(`- ${path.join(".")}`);
    for (let around = path.slice(0, -1); around.length > 0; around = around.slice(0, -1)) {
      const node = this.#node(around) as Node;
      if (this.text.slice(node.offset + 1, endOf(node) - 1).trim()) return;
      this.#cut(around);
    }
  }

  #cut(path: JSONPath): void {
    const value = this.#node(path) as Node;
    const member = value.parent?.type === "property" ? value.parent : value;
    const siblings = member.parent?.children ?? [];
    const before = siblings[siblings.indexOf(member) - 1];
    const commaAfter = (node: Node): number | undefined => NEXT_COMMA.exec(this.text.slice(endOf(node)))?.[0].length;
    const cutComma = (node: Node, length = commaAfter(node) ?? 0): void =>
      this.#splice(endOf(node) + length - 1, endOf(node) + length);
    const hasComma = commaAfter(member) !== undefined;
    if (hasComma) cutComma(member);
    // The line break before it goes too, unless what follows on its line would then fall into a comment.
    const head = this.text.slice(0, member.offset).trimEnd();
    const keepsBreak = /\/\/[^\n]*$/.test(head) && !/^[ \t]*\r?\n/.test(this.text.slice(endOf(member)));
    this.#splice(keepsBreak ? member.offset : head.length, endOf(member));
    if (!hasComma && before) cutComma(before);
  }
}

import { readFileSync } from "node:fs";
import { errorMessage } from "@agentbus/protocol";
import { isMap, isNode, isScalar, LineCounter, parseDocument, visit, type YAMLError } from "yaml";

/** A setting that cannot be used. Its message names where the setting is, and the fix. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";
}

interface YamlFile {
  readonly value: unknown;
  /** `FILE:LINE` of the key at `path`, or of the nearest one above it. */
  locate(path: readonly PropertyKey[]): string;
}

function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    if (error instanceof TypeError) throw new ConfigError(`${file} is not UTF-8 text: save it as UTF-8`);
    throw new ConfigError(`cannot read ${file}: ${errorMessage(error)}`);
  }
}

/** The parser's own words, or the cause where those would hide it. */
function explained({ code, message }: YAMLError, text: string, line: number): string {
  if (/^```/m.test(text)) return "this is Markdown: take out the lines that start with ```";
  // The parser may notice one only on the line after it.
  const around = text.split("\n").slice(Math.max(line - 2, 0), line + 1);
  if (around.join().includes("\u00a0")) return "there is a no-break space on this line or beside it: use a plain one";
  if (code === "MULTIPLE_DOCS") return "a second YAML document starts here: take out the ---";
  return /alias|block scalar/i.test(message)
    ? `${message}: put quotes around a value that starts with * or >`
    : message;
}

export function readYaml(file: string): YamlFile {
  const lineCounter = new LineCounter();
  const text = readText(file).replace(/\r\n?/g, "\n");
  // Without its excerpt of the file an error cannot quote a password.
  const document = parseDocument(text, { lineCounter, prettyErrors: false });
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;
  const [fault] = document.errors;
  if (fault)
    throw new ConfigError(`${at(fault.pos[0])}: ${explained(fault, text, lineCounter.linePos(fault.pos[0]).line)}`);
  visit(document, {
    // YAML takes these as part of the value, so a rule on such a topic would silently match nothing.
    Scalar(_, { type, source = "", range }) {
      if (type !== "PLAIN" || !/^[“”„‘’«]/.test(source)) return;
      throw new ConfigError(
        `${at(range?.[0] ?? 0)}: a value starts with the curly quote ${source[0]}: use straight quotes`,
      );
    },
  });
  function locate(path: readonly PropertyKey[]): string {
    if (path.length === 0) return file;
    const parent = document.getIn(path.slice(0, -1), true);
    const pair = isMap(parent) ? parent.items.find(({ key }) => isScalar(key) && key.value === path.at(-1)) : undefined;
    const node = pair?.key ?? document.getIn(path, true);
    return isNode(node) && node.range ? at(node.range[0]) : locate(path.slice(0, -1));
  }
  try {
    return { value: document.toJS(), locate };
  } catch (error) {
    throw new ConfigError(`${file}: ${errorMessage(error)}: put quotes around a value that starts with *`);
  }
}

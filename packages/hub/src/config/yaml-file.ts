import { readFileSync } from "node:fs";
import { errorMessage } from "@agentbus/protocol";
import { isMap, isNode, isScalar, LineCounter, parseDocument } from "yaml";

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

export function readYaml(file: string): YamlFile {
  const lineCounter = new LineCounter();
  // Without its excerpt of the file an error cannot quote a password.
  const document = parseDocument(readText(file).replace(/\r\n?/g, "\n"), { lineCounter, prettyErrors: false });
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;
  const [fault] = document.errors;
  if (fault) {
    const hint = /alias|block scalar/i.test(fault.message) ? ": put quotes around a value that starts with * or >" : "";
    throw new ConfigError(`${at(fault.pos[0])}: ${fault.message}${hint}`);
  }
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

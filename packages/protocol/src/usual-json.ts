import { MIN_NESTING } from "./limits.ts";

// Most payloads are small, shallow and compact. A regular expression checks those as JSON in a seventh of the time of
// measuring and parsing them, and leaves no garbage. Whatever it does not match takes the general path.

const STRING = String.raw`"[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\x00-\x1f]*)*"`;
const SCALAR = String.raw`${STRING}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null`;

function valuePattern(depth: number): string {
  if (depth === 0) return `(?:${SCALAR})`;
  const inner = valuePattern(depth - 1);
  const object = String.raw`\{(?:${STRING}: ?${inner}(?:, ?(?=")|(?=\})))*\}`;
  const array = String.raw`\[(?:${inner}(?:, ?(?=[^ \]])|(?=\])))*\]`;
  return `(?:${SCALAR}|${object}|${array})`;
}

const USUAL_VALUE = new RegExp(` ?${valuePattern(MIN_NESTING)}(?=[,}])`, "y");

/** Compiling the expression takes milliseconds, which a command that makes one call would never win back. */
const VALUES_BEFORE_COMPILING = 100;
/** Bounds the expression's backtracking stack. */
const LONGEST = 512 * 1024;

let valuesSeen = 0;

/** Where the object member's value that starts at `start` ends, if it is valid JSON of the usual kind. */
export function endOfUsualValue(text: string, start: number): number | undefined {
  if (valuesSeen < VALUES_BEFORE_COMPILING && ++valuesSeen) return undefined;
  USUAL_VALUE.lastIndex = 0;
  return USUAL_VALUE.test(text.slice(start, start + LONGEST)) ? start + USUAL_VALUE.lastIndex : undefined;
}

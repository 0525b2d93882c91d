import { BusError, errorMessage } from "./errors.ts";
import { MAX_ENVELOPE_ITEMS, MAX_NESTING, MIN_NESTING } from "./limits.ts";
import { RawJson } from "./raw-json.ts";
import { endOfUsualValue } from "./usual-json.ts";

/** The keys whose values are users' own JSON. */
const RAW_KEYS = new Set(["payload", "meta", "context", "constraints", "artifacts", "output", "metrics"]);

/** Another protocol has other such keys. */
type Keys = ReadonlySet<string>;

const QUOTE = 34;
const COMMA = 44;
const COLON = 58;
const BACKSLASH = 92;

const isOpening = (code: number): boolean => code === 123 || code === 91;
const isClosing = (code: number): boolean => code === 125 || code === 93;

/** The index of the quote that closes the string opened at `start`, or the text's length. */
function closingQuote(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let escapes = 0;
    while (text.charCodeAt(end - escapes - 1) === BACKSLASH) escapes++;
    if (escapes % 2 === 0) return end;
  }
  return text.length;
}

/** Where the object member's value that starts at `start` ends, and how deep it goes. */
function measureValue(text: string, start: number): { end: number; depth: number } {
  let level = 0;
  let depth = 0;
  let end = start;
  for (; end < text.length; end++) {
    const code = text.charCodeAt(end);
    if (code === QUOTE) end = closingQuote(text, end);
    else if (isOpening(code)) depth = Math.max(depth, ++level);
    else if (level === 0 && (code === COMMA || isClosing(code))) break;
    else if (isClosing(code)) level--;
  }
  return { end, depth };
}

/** Checks the object member's value that starts at `start`, adds it to `values`, and says where it ends. */
function cutValue(text: string, start: number, values: RawJson[]): number {
  const usualEnd = endOfUsualValue(text, start);
  const { end, depth } = usualEnd === undefined ? measureValue(text, start) : { end: usualEnd, depth: MIN_NESTING };
  // Such depth is over every limit, so the value will be refused: parsing it would only waste time.
  // Its stand-in is not null, which would pass for a value left out.
  const value = depth > MAX_NESTING ? "{}" : text.slice(start, end);
  if (usualEnd === undefined) JSON.parse(value);
  values.push(new RawJson(value.trim(), depth));
  return end;
}

/** Swaps each raw value for its index in `values`, leaving a small text to parse. */
function cutRawValues(text: string, keys: Keys, values: RawJson[], mostItems: number): string {
  let skeleton = "";
  let copied = 0;
  let level = 0;
  let commas = 0;
  let keyStart = 0;
  let keyEnd = 0;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code === QUOTE) {
      keyStart = index;
      keyEnd = index = closingQuote(text, index);
    } else if (code === COLON && isRawKey(keys, text, keyStart, keyEnd)) {
      const end = cutValue(text, index + 1, values);
      skeleton += text.slice(copied, index + 1) + (values.length - 1);
      copied = end;
      index = end - 1;
    } else if (code === COLON) keyEnd = keyStart;
    else if (isClosing(code)) level--;
    else if (code === COMMA && ++commas >= mostItems) throw tooManyItems(mostItems);
    else if (isOpening(code) && ++level > MAX_NESTING) {
      throw new BusError("too_large", `the JSON is nested over ${MAX_NESTING} levels deep: flatten it`);
    }
  }
  return skeleton + text.slice(copied);
}

function tooManyItems(most: number): BusError {
  return new BusError("too_large", `the JSON has over ${most} keys and list items outside its data: send fewer`);
}

function isRawKey(keys: Keys, text: string, start: number, end: number): boolean {
  const key = text.slice(start + 1, end);
  return keys.has(key.includes("\\") ? JSON.parse(`"${key}"`) : key);
}

function restoreRawValues(node: unknown, keys: Keys, values: readonly RawJson[]): void {
  if (typeof node !== "object" || node === null) return;
  if (Array.isArray(node)) {
    for (const item of node) restoreRawValues(item, keys, values);
    return;
  }
  const members = node as Record<string, unknown>;
  for (const key in members) {
    if (keys.has(key)) members[key] = values[members[key] as number];
    else restoreRawValues(members[key], keys, values);
  }
}

/** `JSON.parse`, except that users' own JSON (a payload, for one) is checked and left as `RawJson`. */
export function parseKeepingRaw(text: string, keys: Keys = RAW_KEYS, mostItems = Infinity): unknown {
  try {
    const values: RawJson[] = [];
    const parsed: unknown = JSON.parse(cutRawValues(text, keys, values, mostItems));
    restoreRawValues(parsed, keys, values);
    return parsed;
  } catch (error) {
    if (error instanceof BusError) throw error;
    throw new BusError("invalid_request", `the JSON is malformed: ${syntaxError(text) ?? errorMessage(error)}`);
  }
}

/** `parseKeepingRaw` for another protocol's request, whose reader spends time and memory on each item before any check. */
export function parseEnvelope(text: string, keys?: Keys): unknown {
  return parseKeepingRaw(text, keys, MAX_ENVELOPE_ITEMS);
}

/** The parser's complaint about the whole text, whose positions are the ones that the user can find. */
function syntaxError(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return errorMessage(error);
  }
}

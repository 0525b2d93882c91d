import { RawJson, randomTag, stringify } from "@agentbus/protocol";

// Written out digit by digit, V8 skips through the text several times faster than with `\d{16}`.
const LONG_INTEGER = new RegExp(`[^.\\w"]${"\\d".repeat(16)}`);
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** `JSON.parse`, except that an integer too large for a number becomes a bigint. */
export function decodeExact(text: string): unknown {
  if (!LONG_INTEGER.test(text)) return JSON.parse(text);
  const mark = `${randomTag()}:`;
  const marked = text.replace(STRING_OR_NUMBER, (token) => {
    return /^-?\d{16,100}$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token;
  });
  return JSON.parse(marked, (_, value) => {
    return typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value;
  });
}

/** The native encoder is several times faster, and throws on just the values that need ours: bigints and `RawJson`. */
export function encodeExact(value: object): string {
  // A throw costs more than the whole encoding, so the common case is spared it.
  if ((value as { payload?: unknown }).payload instanceof RawJson) return stringify(value);
  try {
    return JSON.stringify(value);
  } catch (error) {
    if (error instanceof TypeError && /BigInt|RawJson/.test(error.message)) return stringify(value);
    throw error;
  }
}

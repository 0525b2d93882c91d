/** A JSON value kept as its text, so that it is never parsed into lossy numbers or serialised again. */
export class RawJson {
  constructor(
    readonly text: string,
    /** How many arrays and objects deep it goes. Exact only above `MIN_NESTING`, where a limit can apply. */
    readonly depth = 0,
  ) {}

  /** An array of JSON texts. Concatenation copies nothing until the text is written out. */
  static list(texts: readonly string[]): RawJson {
    return new RawJson(`[${texts.reduce((joined, text) => (joined ? `${joined},${text}` : text), "")}]`);
  }

  toJSON(): never {
    throw new TypeError("RawJson must be written with stringify, not JSON.stringify");
  }
}

/** A value in which any part may already be JSON text. */
export type Serialisable<T> = RawJson | (T extends object ? { [Key in keyof T]: Serialisable<T[Key]> } : T);

function needsOwnEncoder(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return typeof value === "bigint";
  if (value instanceof RawJson) return true;
  if (Array.isArray(value)) return value.some(needsOwnEncoder);
  for (const key in value) if (needsOwnEncoder((value as Record<string, unknown>)[key])) return true;
  return false;
}

/** `JSON.stringify`, except that `RawJson` is copied as it is and a bigint is written in full. */
export function stringify(value: unknown): string {
  if (!needsOwnEncoder(value)) return JSON.stringify(value) ?? "null";
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof RawJson) return value.text;
  let text = "";
  if (Array.isArray(value)) {
    for (const item of value) text += text === "" ? stringify(item) : `,${stringify(item)}`;
    return `[${text}]`;
  }
  if ("toJSON" in value && typeof value.toJSON === "function") return stringify(value.toJSON());
  for (const key of Object.keys(value)) {
    const member = (value as Record<string, unknown>)[key];
    if (member !== undefined) text += `${text === "" ? "" : ","}${JSON.stringify(key)}:${stringify(member)}`;
  }
  return `{${text}}`;
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: JSON must escape them
const NEEDS_ESCAPES = /["\\\x00-\x1f\ud800-\udfff]/;

/** Text as it stands between a JSON string's quotes. Joining a few of these is much quicker than `JSON.stringify`. */
export function escaped(text: string): string {
  return NEEDS_ESCAPES.test(text) ? JSON.stringify(text).slice(1, -1) : text;
}

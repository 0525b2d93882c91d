import { stringify } from "./raw-json.ts";

/**
 * A character that a screen obeys or hides, though a model reads it. A joiner or variation selector is let through
 * where scripts and emoji need one, but not a run of them, which could spell out words. For `replace`.
 */
export const UNSEEN = /[\p{Cc}\p{DI}\p{Zl}\p{Zp}\ufff9-\ufffb](?<!\P{DI}\p{VS}|\P{DI}\p{VS}?\p{Join_Control})/gu;

const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

const escapeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Users' text as one line that hides nothing, and that a terminal only shows. */
export function safeText(text: string): string {
  // Each half of a surrogate pair gets an escape of its own, as JSON wants.
  return text.replace(UNSEEN, (found) => SHORT_ESCAPES[found] ?? found.split("").map(escapeUnit).join(""));
}

/** One line of JSON that is as safe, with the same value. */
export function jsonLine(value: unknown): string {
  // In JSON these can stand unescaped only between tokens, where a payload keeps its sender's layout.
  return safeText(stringify(value).replace(/[\n\r\t][\n\r\t ]*/g, ""));
}

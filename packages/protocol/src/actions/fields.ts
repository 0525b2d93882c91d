import { z } from "zod";
import { errorMessage, quote } from "../errors.ts";
import { isTimeOrderedId } from "../ids.ts";
import { agentAddress, agentName, nameGlob, tenantName } from "../names.ts";
import { RawJson } from "../raw-json.ts";
import { topicName, topicPattern } from "../topics.ts";
import { parseDuration } from "../units.ts";

/** A string that `canonical` checks and rewrites. What it throws becomes the field's error. */
export function checkedString<T>(canonical: (text: string) => T): z.ZodType<T, string> {
  return z.string().transform((text, context) => {
    try {
      return canonical(text);
    } catch (error) {
      context.issues.push({ code: "custom", message: errorMessage(error), input: text });
      return z.NEVER;
    }
  });
}

export const name = checkedString(agentName);
export const address = checkedString(agentAddress);
export const tenant = checkedString(tenantName);
export const topic = checkedString(topicName);
export const pattern = checkedString(topicPattern);

export const messageId = checkedString((text) => {
  if (isTimeOrderedId(text)) return text;
  throw new Error(`${quote(text)} is not a message id: copy the msg_group of a message`);
});

/** A length of time such as `30d`, in milliseconds once parsed. */
export const duration = checkedString((text) => {
  const ms = parseDuration(text);
  if (ms) return ms;
  throw new Error(`${quote(text)} is not a length of time: write a number and a unit, such as 90s, 12h or 30d`);
});

/** The same in a file, where a bare number is told that it needs a unit. */
export const durationSetting = z.preprocess((value) => (typeof value === "number" ? String(value) : value), duration);

/** Any JSON value. Its key must be one that `parseKeepingRaw` leaves as text. */
export const json: z.ZodType<RawJson, unknown> = z.unknown().pipe(z.instanceof(RawJson));

export const scope = z.enum(["private", "commons"]);
export const count = z.int().min(0);
export const pageSize = z.int().min(1);
export const time = z.string().describe("RFC 3339");
export const label = z.string().min(1).max(128);
export const glob = label.pipe(checkedString(nameGlob));
export const searchText = z.string().min(1).max(1024).describe("Only those that contain this text, in any case.");
export const waitMs = count.describe("How long to wait, in milliseconds. Default 0; at most 60,000.");

// Models and shell scripts write 0 for "no cursor yet".
export const cursor = z.union([z.string().max(128), z.literal(0)]).transform((value) => {
  return value === 0 || value === "0" || value === "" ? undefined : value;
});

export const idempotencyKey = z
  .string()
  .min(1)
  .max(256)
  .describe("Repeating a call with the same key within 24 hours adds nothing.");

/** One of a few fixed words in a file that people type, where case and stray spaces do not matter. */
export function keyword<const Word extends string>(words: readonly Word[]): z.ZodType<Word, unknown> {
  return z.preprocess((value) => (typeof value === "string" ? value.trim().toLowerCase() : value), z.enum(words));
}

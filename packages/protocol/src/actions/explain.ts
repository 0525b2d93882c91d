import type { z } from "zod";
import { quote } from "../errors.ts";
import { suggestion } from "../suggest.ts";

const TYPE_NAMES: Record<string, string> = {
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a set of keys and values",
  record: "a set of keys and values",
};

function valueAt(root: unknown, path: readonly PropertyKey[]): unknown {
  return path.reduce((value, key) => (value as Record<PropertyKey, unknown> | undefined)?.[key], root);
}

/** The keys that the object schema at `path` knows. */
function keysAt(schema: z.core.$ZodType, path: readonly PropertyKey[]): string[] {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  const [key, ...rest] = path;
  if ("innerType" in def) return keysAt(def.innerType, path);
  if (def.type === "pipe") return [...keysAt(def.in, path), ...keysAt(def.out, path)];
  if (def.type === "array") return keysAt(def.element, rest);
  if (def.type !== "object") return [];
  if (key === undefined) return Object.keys(def.shape);
  const member = def.shape[String(key)];
  return member ? keysAt(member, rest) : [];
}

function formatPath(path: readonly PropertyKey[]): string {
  return path
    .map((key, index) => (typeof key === "number" ? `[${key}]` : `${index ? "." : ""}${String(key)}`))
    .join("");
}

function complaint(issue: z.core.$ZodIssue, value: unknown): string {
  if (value === undefined) return "is missing: add it";
  const unit = typeof value === "string" ? " characters" : Array.isArray(value) ? " items" : "";
  switch (issue.code) {
    case "invalid_type":
      return `is ${quote(value)}: it must be ${TYPE_NAMES[issue.expected] ?? `a ${issue.expected}`}`;
    case "invalid_value":
      return `is ${quote(value)}: ${suggestion(typeof value === "string" ? value : "", issue.values.map(String))}`;
    case "too_big":
      return `is ${quote(value)}: the most allowed is ${issue.maximum}${unit}`;
    case "too_small":
      return `is ${quote(value)}: the least allowed is ${issue.minimum}${unit}`;
    case "invalid_union":
      return [...new Set(issue.errors.flatMap(([first]) => (first ? [complaint(first, value)] : [])))][0] ?? "is wrong";
    default:
      return `is wrong: ${issue.message}`;
  }
}

export interface Explanation {
  /** Where the fault is in the input. */
  path: PropertyKey[];
  message: string;
}

/** Says what is wrong with `input` and how to fix it. `noun` is what its keys are called, such as "parameter". */
export function explainIssues(schema: z.ZodType, input: unknown, error: z.ZodError, noun: string): Explanation {
  // A mistyped key also shows as a missing one, and naming the slip helps more.
  const issue = error.issues.find(({ code }) => code === "unrecognized_keys") ?? (error.issues[0] as z.core.$ZodIssue);
  if (issue.code === "unrecognized_keys") {
    const [key = ""] = issue.keys;
    const path = [...issue.path, key];
    return {
      path,
      message: `unknown ${noun} ${quote(formatPath(path))}: ${suggestion(key, keysAt(schema, issue.path))}`,
    };
  }
  const subject = issue.path.length > 0 ? quote(formatPath(issue.path)) : "the input";
  return { path: issue.path, message: `${subject} ${complaint(issue, valueAt(input, issue.path))}` };
}

import { z } from "zod";
import { DAY, SECOND } from "../clock.ts";
import { quote } from "../errors.ts";
import { action } from "./define.ts";
import { checkedString, count, label, name, pageSize, time, waitMs } from "./fields.ts";

const MOST_PER_CALL = 64;
const LONGEST_PATH = 512;
// Comparing two globs can take time in the product of their segments and wildcards.
const MOST_SEGMENTS = 32;
const MOST_WILDCARDS = 8;

/** A path from the top of a project, with forward slashes and no empty or `.` segments. */
const pathGlob = checkedString((text) => {
  // First, since normalising can take time in the square of the length.
  if (text === "" || text.length > LONGEST_PATH) throw new Error(`a path has 1 to ${LONGEST_PATH} characters`);
  const segments = text.normalize("NFC").split(/[/\\]/);
  const kept = segments.filter((segment) => segment !== "" && segment !== ".");
  if (kept.length > MOST_SEGMENTS)
    throw new Error(`${quote(text)} has over ${MOST_SEGMENTS} segments: lock a folder above it`);
  if (text.split(/\*\*?/).length - 1 > MOST_WILDCARDS)
    throw new Error(`${quote(text)} has over ${MOST_WILDCARDS} wildcards: write a simpler glob`);
  if (/^([/\\]|[a-z]:[/\\])/i.test(text) || kept.includes("..")) {
    throw new Error(`${quote(text)} leaves the project: write it from the project's top, such as src/api/**`);
  }
  if (/\?|\{[^}]*,/.test(text)) throw new Error(`${quote(text)} has a wildcard other than * and **: list each path`);
  return (segments.at(-1) === "" || kept.length === 0 ? [...kept, "**"] : kept).join("/");
});

const targets = {
  name: label.optional().describe("Anything that one agent should have at a time, such as deploy."),
  paths: z
    .array(pathGlob)
    .min(1)
    .max(MOST_PER_CALL)
    .optional()
    .describe("Files, folders or globs from the project's top. * stays in one folder, and ** crosses them."),
  project: label.optional().describe("The repository that the paths are in. Without it they count in every one."),
};

export const lock = z.object({
  name: z.string().optional(),
  path: z.string().optional(),
  project: z.string().optional(),
  holder: z.string(),
  note: z.string().optional(),
  since: time,
  expires: time,
});

export const lockActions = {
  lock: action({
    role: "agent",
    waits: true,
    help: "Take an advisory lock on a name or on files: all that you list or none. A conflict names the holder. Repeat it to renew.",
    input: {
      ...targets,
      note: z.string().max(256).optional().describe("What you are doing, for those who list the locks."),
      lease_ms: z.int().min(SECOND).max(DAY).optional().describe("How long it lasts. Default 30 minutes."),
      wait_ms: waitMs.optional(),
    },
    output: { locks: z.array(lock) },
  }),
  unlock: action({
    role: "agent",
    help: "Release locks of yours, written as you took them. With no name or paths, all of them.",
    input: targets,
    output: { released: count },
  }),
  list_locks: action({
    role: "agent",
    help: "List the locks that are held. With a name or paths, those that would conflict with them.",
    input: {
      ...targets,
      holder: name.optional().describe("Only this agent's."),
      limit: pageSize.optional().describe("At most this many. Default all."),
    },
    output: { locks: z.array(lock), total: count.describe("How many matched, before limit.") },
  }),
};

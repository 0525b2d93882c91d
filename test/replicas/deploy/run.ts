import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { cleanEnvironment } from "../../support/hub-process.ts";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));

/** Gives what a program prints, and rejects with its complaint. */
export const run = (cwd: string, [program = "", ...args]: string[], env: Record<string, string> = {}) =>
  promisify(execFile)(program, args, { cwd, env: cleanEnvironment(env), maxBuffer: 1 << 26 });

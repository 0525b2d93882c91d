import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** A file's text, or nothing if there is no such file. */
export function readIfThere(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

export function readRecord<Value>(path: string): Value | undefined {
  const text = readIfThere(path);
  return text ? JSON.parse(text) : undefined;
}

/** Puts a private file in place whole. */
export function writeRecord(path: string, value: object): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, JSON.stringify(value), { mode: 0o600 });
  renameSync(draft, path);
}

/** Any text as a file's name. */
export function fileName(text: string): string {
  return Buffer.from(text).toString("base64url");
}

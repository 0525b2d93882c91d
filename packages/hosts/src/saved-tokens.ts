import { join } from "node:path";
import { fileName, readRecord, writeRecord } from "./records.ts";

const tokenPath = (home: string, url: string): string =>
  join(home, "hosts", "tokens", fileName(url.replace(/\/+$/, "")));

/** Keeps a remote hub's token in the home, where no repository has it. It is sent to that URL alone. */
export function saveToken(home: string, url: string, token: string): void {
  writeRecord(tokenPath(home, url), { token });
}

export function savedToken(home: string, url: string): string | undefined {
  return readRecord<{ token: string }>(tokenPath(home, url))?.token;
}

import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { isRunning } from "@agentbus/client/bridge";
import { DAY } from "@agentbus/protocol";
import { conversationsFolder } from "./conversations.ts";
import { namesFolder } from "./names.ts";
import { runFolder } from "./processes.ts";

const KEPT_MS = 365 * DAY;

function removeWhere(folder: string, isOver: (file: string, path: string) => boolean): void {
  for (const file of existsSync(folder) ? readdirSync(folder) : []) {
    const path = join(folder, file);
    if (isOver(file, path)) rmSync(path, { recursive: true, force: true });
  }
}

/** Removes what hosts that have exited left behind, and the records of conversations unused for a year. */
export function tidyHome(home: string): void {
  removeWhere(runFolder(home), (pid) => !isRunning(Number(pid)));
  const isOld = (_: string, path: string): boolean =>
    Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Date.now()) > KEPT_MS;
  for (const folder of [conversationsFolder(home), namesFolder(home)]) removeWhere(folder, isOld);
}

import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";

/** The bytes in a folder, at any depth. A running hub may remove a file meanwhile. */
export const usedBy = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: "utf8" }).reduce(
    (sum, file) => sum + (statSync(join(folder, file), { throwIfNoEntry: false })?.size ?? 0),
    0,
  );

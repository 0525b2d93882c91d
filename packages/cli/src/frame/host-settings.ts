import type { ConfigFile, Place } from "@agentbus/hosts";
import type { FlagValues } from "./flags.ts";
import { print, safeText } from "./output.ts";

export const SETTINGS_FLAGS = {
  user: { help: "Change your own settings, for every project (default: this folder's)" },
  "dry-run": { help: "Show the change without making it" },
} as const;

type SettingsFlags = FlagValues<typeof SETTINGS_FLAGS>;

export function placeOf({ user }: SettingsFlags): Place {
  return { project: user ? undefined : process.cwd(), env: process.env };
}

/** Saves the files unless this is a dry run, and shows what changes in each. Tells whether anything does. */
export async function applySettings(files: readonly ConfigFile[], flags: SettingsFlags): Promise<boolean> {
  const changed = files.filter(({ changes }) => changes.length > 0);
  if (!flags["dry-run"]) for (const file of changed) file.save();
  for (const { path, changes } of changed) {
    const heading = `${flags["dry-run"] ? "Would change" : "Changed"} ${path}`;
    await print([heading, ...changes.map((change) => `  ${change}`)].map(safeText).join("\n"));
  }
  return changed.length > 0;
}

import { describe, it } from "vitest";
import { isInstalled, notInstalledMessage, type ProgramName } from "./programs.ts";

/** `describe` for tests that need installed programs. A missing one is named and skipped, or fails under CI=true. */
export function describeWith(needs: ProgramName | ProgramName[], title: string, body: () => void): void {
  const missing = [needs].flat().filter((name) => !isInstalled(name));
  if (missing.length === 0) return void describe(title, body);

  const reason = missing.map(notInstalledMessage).join("; ");
  if (process.env.CI === "true") {
    it(title, () => {
      throw new Error(reason);
    });
  } else {
    // The default reporter counts skipped tests without naming them.
    process.stderr.write(`Skipped "${title}": ${reason}\n`);
    it.skip(`${title}: ${reason}`);
  }
}

import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";

const script = (): string => realpathSync(process.argv[1] ?? "");

/** The program and first argument that run this very installation from any folder, whatever the PATH. */
export function ownCommand(): [node: string, script: string] {
  return [process.execPath, script()];
}

/** Words as one line for a POSIX shell. */
export function shellLine(words: readonly string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

/** What the user types to run this installation: `agentbus` if their own PATH leads here, else `ownCommand`. */
export function typedCommand(): string[] {
  // npm and npx put these folders on the PATH only while they run.
  const folders = (process.env.PATH ?? "").split(delimiter).filter((folder) => !/node_modules[/\\]\.bin$/.test(folder));
  for (const folder of folders) {
    try {
      return realpathSync(join(folder, "agentbus")) === script() ? ["agentbus"] : ownCommand();
    } catch {}
  }
  return ownCommand();
}

/** What a command for the user or a host must add to find this home. */
export function homeArgs(home: string): string[] {
  return home === join(homedir(), ".agentbus") ? [] : ["--home", home];
}

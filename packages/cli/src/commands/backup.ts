import { createReadStream, createWriteStream, existsSync, linkSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { createClient, findLocalHub } from "@agentbus/client";
import { errorMessage, formatSize, type Output } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { homeOf, urlOf } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { CONFIG_FLAGS, JSON_FLAG } from "../frame/flags.ts";
import { safeText, show } from "../frame/output.ts";
import { runningOrNot } from "../frame/running-or-not.ts";

const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;

function checkTarget(path: string): void {
  if (isFolder(path)) return;
  if (existsSync(path)) throw new CommandError(`${path} exists: name a new file, or a folder`, "conflict");
  if (!isFolder(dirname(path)))
    throw new CommandError(`there is no folder ${dirname(path)}: make it first`, "notFound");
}

/** Moves a private file, also to another disk. It replaces nothing, and leaves no half copy. */
async function move(from: string, to: string): Promise<void> {
  try {
    linkSync(from, to);
  } catch {
    const copy = createWriteStream(to, { flags: "wx", mode: 0o600, flush: true });
    await pipeline(createReadStream(from), copy).catch((error) => {
      if (error.code !== "EEXIST") rmSync(to, { force: true });
      throw new CommandError(`cannot write ${to} (${errorMessage(error)}): the backup is at ${from}`);
    });
  }
  rmSync(from);
}

async function backUp(flags: { home?: string; config?: string }): Promise<Output<"backup">> {
  const home = homeOf(flags);
  if (!(await findLocalHub(home))) return runningOrNot(flags, (bus) => bus.call("backup", {}));
  // Over the stream, since a call over HTTP gives up after some minutes.
  const bus = createClient({ home, retryMs: 0, env: {} });
  return bus.call("backup", {}).finally(() => bus.close());
}

export const run = command({
  args: ["[PATH]"],
  about:
    "PATH is a new file, or a folder for one (default: backups in the home). Run it on the hub's machine.\n" +
    "The file holds the hub's key and every tenant's mail: whoever can read it owns the hub.",
  flags: { ...JSON_FLAG, ...CONFIG_FLAGS },
  examples: ["agentbus backup /mnt/backups", "agentbus backup before-upgrade.backup"],
  async run(flags, [given]) {
    if (urlOf()) {
      throw new CommandError("AGENT_BUS_URL is set, but a backup is of the home's own hub: unset it", "usage");
    }
    const path = given === undefined ? undefined : resolve(given);
    if (path) checkTarget(path);
    const made = await backUp(flags);
    const file = path && isFolder(path) ? join(path, basename(made.file)) : (path ?? made.file);
    if (file !== made.file) await move(made.file, file);
    await show(flags, { ...made, file }, () => `Wrote ${safeText(file)} (${formatSize(made.bytes)}). Keep it private.`);
  },
});

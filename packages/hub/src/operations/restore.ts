import { existsSync, mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, normalize } from "node:path";
import { BusError, formatTime, quote, randomTag } from "@agentbus/protocol";
import { lockHome, unpackBackup } from "@agentbus/storage";
import { ID_FILE, KEY_FILE, makeHome, SECRET_FILES, writeHomeFile } from "../home.ts";

/** What a home may hold of another hub, even if the backup has no such file. A stale log would corrupt the database. */
const IDENTITY = ["hub.db", "hub.db-wal", "log", ID_FILE, ...SECRET_FILES];

export interface Restored {
  readonly hub: string;
  readonly files: string[];
  /** Where the home's earlier files now are. */
  readonly replaced?: string;
}

/** Makes `home` the hub that a backup was taken of. Nothing in it changes until the backup has passed its checks. */
export async function restoreHome(backup: string, home: string, { replace = false } = {}): Promise<Restored> {
  if (statSync(backup, { throwIfNoEntry: false })?.isDirectory()) {
    throw new BusError("invalid_request", `${backup} is a folder: name one of the .backup files in it`);
  }
  makeHome(home);
  const unlock = lockHome(home);
  const draft = join(home, ".restoring.db");
  try {
    if (!replace && ["hub.db", KEY_FILE].some((name) => existsSync(join(home, name)))) {
      throw new BusError(
        "conflict",
        `${home} already holds a hub: pass --replace to set its files aside, or choose another --home`,
      );
    }
    const files = await unpackBackup(backup, draft);
    const stray = [...files.keys()].find((name) => isAbsolute(name) || normalize(name).startsWith(".."));
    if (stray)
      throw new BusError("invalid_request", `${backup} names ${quote(stray)}, outside the home: use another backup`);

    const earlier = [...new Set([...IDENTITY, ...files.keys()])].filter((name) => existsSync(join(home, name)));
    const aside = join(home, `replaced-${formatTime(Date.now()).slice(0, 10)}-${randomTag().slice(0, 4)}`);
    for (const name of earlier) {
      mkdirSync(dirname(join(aside, name)), { recursive: true, mode: 0o700 });
      renameSync(join(home, name), join(aside, name));
    }
    for (const [name, content] of files) {
      const folder = dirname(join(home, name));
      makeHome(folder);
      writeHomeFile(folder, basename(name), content.toString());
    }
    renameSync(draft, join(home, "hub.db"));
    const hub = String(files.get(ID_FILE)).trim();
    return { hub, files: ["hub.db", ...files.keys()], replaced: earlier.length > 0 ? aside : undefined };
  } finally {
    rmSync(draft, { force: true });
    unlock();
  }
}

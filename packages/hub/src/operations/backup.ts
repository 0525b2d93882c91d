import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, relative } from "node:path";
import type { Context, Handlers } from "@agentbus/core";
import { BusError, errorMessage, formatTime, randomTag } from "@agentbus/protocol";
import { syncFolder } from "@agentbus/storage";
import { type Config, filesNamedIn } from "../config/load.ts";
import { ID_FILE, SECRET_FILES } from "../home.ts";

const FOLDER = "backups";
const DRAFTS = ".drafts";

/** What makes the hub the one that it is. Settings that live outside the home are their owner's to keep. */
function homeFiles({ home, file, policy }: Config, hubId: string): Map<string, Buffer> {
  const own = SECRET_FILES.map((name) => join(home, name));
  const names = [...own, file, policy, ...filesNamedIn(file)]
    .flatMap((path) => (path && existsSync(path) ? relative(home, path) : []))
    .filter((name) => !name.startsWith("..") && !isAbsolute(name));
  const files = new Map<string, Buffer>(names.map((name) => [name, readFileSync(join(home, name))]));
  return files.set(ID_FILE, Buffer.from(`${hubId}\n`));
}

/** The file stays in the home: it holds the hub's key, which no reply may carry. */
export function backupHandler(context: Context, config: Config, stopping: AbortSignal): Handlers<"backup"> {
  const { storage, clock, limits, hubId } = context;
  const drafts = join(config.home, FOLDER, DRAFTS);
  let isRunning = false;
  return {
    async backup(_, { caller }, signal) {
      if (!caller.owner) {
        throw new BusError("forbidden", "a backup holds the hub's key and every tenant's mail: use the owner's token");
      }
      if (!storage.backUp) {
        const remedy =
          storage.backend === "memory"
            ? "it keeps nothing: use the embedded backend"
            : "back up the broker and the state store with their own tools";
        throw new BusError(
          "invalid_request",
          `backup is for the embedded backend, and this hub is on ${storage.backend}: ${remedy}`,
        );
      }
      if (isRunning) throw new BusError("conflict", "another backup is under way: wait for it to end");
      isRunning = true;
      // Whatever a crash left half written goes first.
      const clearDrafts = (): void => rmSync(drafts, { recursive: true, force: true });
      try {
        clearDrafts();
        mkdirSync(drafts, { recursive: true, mode: 0o700 });
        const draft = join(drafts, "hub.db");
        await storage.backUp(draft, {
          files: homeFiles(config, hubId),
          hasRoom: (bytes) => storage.freeBytes() - bytes >= limits.disk_reserve_bytes,
          signal: signal ? AbortSignal.any([signal, stopping]) : stopping,
        });
        const time = formatTime(clock.now());
        const name = `${hubId}-${time.replace(/[-:]|\.\d+/g, "")}-${randomTag().slice(0, 4)}.backup`;
        const file = join(config.home, FOLDER, name);
        renameSync(draft, file);
        for (const folder of [dirname(file), config.home]) syncFolder(folder);
        return { file, bytes: statSync(file).size, time };
      } catch (error) {
        throw new BusError("unavailable", `no backup was made: ${errorMessage(error)}`, { cause: error });
      } finally {
        isRunning = false;
        clearDrafts();
      }
    },
  };
}

import { unwatchFile, watchFile } from "node:fs";
import { errorMessage } from "@agentbus/protocol";
import type { Logger } from "pino";

// Polling the path also notices an editor's rename, a swapped symbolic link and a network disk, which events do not.
const POLL_MS = 500;

/** Applies files again when they change. A file that no longer loads leaves its last good content in force. */
export class Reloads {
  readonly #watched: { file: string; reload: () => void }[] = [];

  constructor(private readonly logger: Logger) {}

  watch(what: string, file: string, apply: () => void): void {
    const reload = (): void => {
      try {
        apply();
        this.logger.info({ file }, `reloaded the ${what}`);
      } catch (error) {
        this.logger.error({ file }, `kept the last good ${what}: ${errorMessage(error)}`);
      }
    };
    this.#watched.push({ file, reload });
    watchFile(file, { interval: POLL_MS, persistent: false }, reload);
  }

  reloadAll(): void {
    for (const { reload } of this.#watched) reload();
  }

  stop(): void {
    for (const { file, reload } of this.#watched) unwatchFile(file, reload);
  }
}

import { type Stats, type StatsListener, unwatchFile, watchFile } from "node:fs";
import { errorMessage } from "@agentbus/protocol";
import type { Logger } from "pino";

// Polling the path also notices an editor's rename, a swapped symbolic link and a network disk, which events do not.
const POLL_MS = 500;

/** Applies files again when they change. A file that no longer loads leaves its last good content in force. */
export class Reloads {
  readonly #watched: { file: string; reload: () => void; onChange: StatsListener }[] = [];
  readonly #scopes = new Set<Reloads>();
  #leave: (() => void) | undefined;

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
    // Node also calls this once for a file that has never been there.
    const onChange = (now: Stats, before: Stats): void => (now.nlink + before.nlink > 0 ? reload() : undefined);
    this.#watched.push({ file, reload, onChange });
    watchFile(file, { interval: POLL_MS, persistent: false }, onChange);
  }

  /** For files that are watched only for a while: it can be stopped by itself. */
  scope(): Reloads {
    const scope = new Reloads(this.logger);
    this.#scopes.add(scope);
    scope.#leave = () => this.#scopes.delete(scope);
    return scope;
  }

  reloadAll(): void {
    for (const { reload } of this.#watched) reload();
    for (const scope of this.#scopes) scope.reloadAll();
  }

  stop(): void {
    this.#leave?.();
    for (const { file, onChange } of this.#watched) unwatchFile(file, onChange);
  }
}

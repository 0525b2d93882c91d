import { Turns } from "@agentbus/protocol";
import { type BusLog, BusLogUnavailable, type LogRecord } from "../bus-log.ts";
import type { StateStore, StateWrite } from "../state-store.ts";
import type { Commit } from "../storage.ts";

/** Holds each append back until the rows that announce it are stored. Appends keep their order. */
export class WriteAhead {
  readonly #turns = new Turns();
  #rows: StateWrite[] = [];

  constructor(
    private readonly log: BusLog,
    private readonly state: StateStore,
  ) {}

  readonly add = (row: StateWrite): void => void this.#rows.push(row);

  /** The commit, which then also deletes the rows that announce it. */
  clearing(commit: Commit): Commit {
    if (this.#rows.length === 0) return commit;
    const deletions = this.#rows.map(({ key }) => ({ key, value: null }));
    return { ...commit, stateWrites: [...(commit.stateWrites ?? []), ...deletions] };
  }

  async append(records: readonly LogRecord[]): Promise<void> {
    const rows = this.#rows.splice(0);
    // A failed append leaves its rows behind, which a long outage must not pile up.
    if (this.log.outage) throw new BusLogUnavailable(this.log.outage);
    const announced = rows.length > 0 ? this.state.write(rows) : undefined;
    // Its failure is thrown when its turn comes.
    announced?.catch(() => {});
    const { stored } = await this.#turns.take("append", async () => {
      await announced;
      return { stored: this.log.append(records) };
    });
    return stored;
  }
}

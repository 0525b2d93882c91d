import type { AuditEntry } from "@agentbus/protocol";
import type { StateStore, StateWrite } from "@agentbus/storage";

// Keys count down, since the state store scans upwards and the newest entries are wanted first.
const FIRST_NUMBER = 10 ** 15 - 1;

/** The latest entries of one tenant, up to a fixed number: storing one more deletes the oldest. */
export class Ring {
  readonly #unsaved = new Set<AuditEntry>();
  readonly #numbers = new WeakMap<AuditEntry, number>();
  #next: number | undefined;

  constructor(
    private readonly state: StateStore,
    private readonly prefix: string,
    private readonly size: number,
  ) {}

  /** Notes an entry that is new, or has changed, for the next `save`. */
  put(entry: AuditEntry): void {
    this.#unsaved.add(entry);
    if (this.#unsaved.size <= this.size) return;
    const [oldest] = this.#unsaved;
    if (oldest) this.#unsaved.delete(oldest);
  }

  /** Call it once at a time. What it fails to store waits for the next call. */
  async save(commit: (writes: StateWrite[]) => Promise<void>): Promise<void> {
    if (this.#unsaved.size === 0) return;
    let next = this.#next ?? ((await this.page(undefined, 1))[0]?.number ?? FIRST_NUMBER + 1) - 1;
    const entries = [...this.#unsaved];
    this.#unsaved.clear();
    const writes = entries.flatMap((entry) => {
      const number = this.#numbers.get(entry) ?? next--;
      this.#numbers.set(entry, number);
      const write = { key: this.prefix + number, value: JSON.stringify(entry) };
      return number + this.size > FIRST_NUMBER
        ? [write]
        : [write, { key: this.prefix + (number + this.size), value: null }];
    });
    this.#next = next;
    await commit(writes).catch((error) => {
      for (const entry of entries) this.put(entry);
      throw error;
    });
  }

  /** Stored entries that are older than the one numbered `after`, newest first. */
  async page(after: number | undefined, limit: number): Promise<{ number: number; entry: AuditEntry }[]> {
    const rows = await this.state.scan(this.prefix, { after: after ? this.prefix + after : undefined, limit });
    return rows.map(([key, value]) => ({ number: Number(key.slice(this.prefix.length)), entry: JSON.parse(value) }));
  }
}

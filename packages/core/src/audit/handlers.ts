import { type AuditEntry, BusError, foldName, quote } from "@agentbus/protocol";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import type { Ring } from "./ring.ts";

const DEFAULT_LIMIT = 50;
const PAGE = 500;
/** A filter that fits little gives a short page and a `next`, instead of reading the whole trail in one call. */
const MOST_EXAMINED = 5000;

/** Reads one ring, and remembers how far. */
class Reader {
  #rows: Awaited<ReturnType<Ring["page"]>> = [];

  constructor(
    private readonly ring: Ring,
    public position: number,
    private ended: boolean,
  ) {}

  async peek(): Promise<AuditEntry | undefined> {
    if (this.#rows.length === 0 && !this.ended) {
      this.#rows = (await this.ring.page(this.position, PAGE)).reverse();
      this.ended = this.#rows.length < PAGE;
    }
    return this.#rows.at(-1)?.entry;
  }

  advance(): void {
    this.position = this.#rows.pop()?.number ?? this.position;
  }
}

export function auditHandler({ audit }: Parts): Handlers<"read_audit"> {
  return {
    async read_audit({ kind, by, after = "0.0", limit = DEFAULT_LIMIT }, { tenant }) {
      const positions = /^(\d{1,15})\.(\d{1,15})$/.exec(after);
      if (!positions) {
        throw new BusError("invalid_request", `"after" is ${quote(after)}: pass the next of the page before`);
      }
      await audit.save();
      const trail = audit.trailOf(tenant);
      const changes = new Reader(trail.changes, Number(positions[1]), kind === "denial");
      const denials = new Reader(trail.denials, Number(positions[2]), kind !== undefined && kind !== "denial");
      const who = by === undefined ? undefined : foldName(by);
      const entries: AuditEntry[] = [];
      for (let examined = 0; ; examined++) {
        const [change, denial] = [await changes.peek(), await denials.peek()];
        const entry = change && denial && denial.id > change.id ? denial : (change ?? denial);
        if (!entry) return { entries };
        if (entries.length === Math.min(limit, PAGE) || examined === MOST_EXAMINED) {
          return { entries, next: `${changes.position}.${denials.position}` };
        }
        (entry === change ? changes : denials).advance();
        if ((kind ?? entry.kind) === entry.kind && (who ?? entry.by) === entry.by) entries.push(entry);
      }
    },
  };
}

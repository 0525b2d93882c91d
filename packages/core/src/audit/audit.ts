import { type AuditEntry, formatTime, MINUTE, RESERVED_SENDER, timeOrderedId } from "@agentbus/protocol";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";
import { Ring } from "./ring.ts";

// Any agent can cause denials, so they have a ring of their own and cannot push out what operators did. Within a
// minute, repeats of a denial only raise its count, and those beyond the first hundred kinds share one entry.

const AUDIT_SIZES = { changes: 100_000, denials: 10_000, denialsPerMinute: 100 };

export type Deed = Omit<AuditEntry, "id" | "time" | "times">;

interface Trail {
  readonly changes: Ring;
  readonly denials: Ring;
  minute: { start: number; seen: Map<string, AuditEntry> };
}

const FLOOD: Deed = {
  kind: "denial",
  action: "other",
  by: RESERVED_SENDER,
  details: { reason: `over ${AUDIT_SIZES.denialsPerMinute} different denials in a minute: the rest are only counted` },
};

export class Audit {
  readonly #trails = new Map<string, Trail>();
  readonly #unsaved = new Set<Ring>();
  #saving: Promise<void> = Promise.resolve();
  #queued = false;
  #lastIdTime = 0;

  constructor(private readonly context: Context) {
    const { events } = context;
    events.on("denied", ({ gate, tenant, agent, topic, to }) => {
      const details = { reason: "the policy", ...(topic !== undefined && { topic }), ...(to !== undefined && { to }) };
      this.#deny(tenant, { kind: "denial", action: gate, by: agent, details });
    });
    events.on("refused", ({ tenant, by, action, error }) => {
      if (error.code === "forbidden")
        this.#deny(tenant, { kind: "denial", action, by, details: { reason: error.message } });
    });
    events.on("tasks_removed", ({ tenant, by, count }) => {
      void this.record(tenant, { kind: "purge", action: "tasks", by, details: { count } });
    });
    events.on("dead_letters_removed", ({ tenant, by, how, count }) => {
      if (how === "age") void this.record(tenant, { kind: "purge", action: "dead_letters", by, details: { count } });
    });
  }

  /** Resolves once the entry is stored, or has failed to be and waits for the next `save`. */
  record(tenant: string, deed: Deed): Promise<void> {
    this.#put(this.trailOf(tenant).changes, this.#entryOf(deed));
    return this.save();
  }

  /** Stores whatever is not stored yet. It never rejects. */
  save(): Promise<void> {
    if (this.#queued) return this.#saving;
    this.#queued = true;
    this.#saving = this.#saving.then(async () => {
      const { storage, events } = this.context;
      const rings = [...this.#unsaved];
      this.#unsaved.clear();
      this.#queued = false;
      const saveOne = (ring: Ring): Promise<void> =>
        ring
          .save((stateWrites) => storage.commit({ stateWrites }))
          .catch((error) => {
            this.#unsaved.add(ring);
            events.emit("fault", { during: "saving the audit trail", error });
          });
      await Promise.all(rings.map(saveOne));
    });
    return this.#saving;
  }

  trailOf(tenant: string): Trail {
    const { state } = this.context.storage;
    return getOrAdd(this.#trails, tenant, () => ({
      changes: new Ring(state, `audit/${tenant}/changes/`, AUDIT_SIZES.changes),
      denials: new Ring(state, `audit/${tenant}/denials/`, AUDIT_SIZES.denials),
      minute: { start: Number.NEGATIVE_INFINITY, seen: new Map() },
    }));
  }

  #entryOf(deed: Deed): AuditEntry {
    const time = this.context.clock.now();
    // The two rings are merged by id, so ids must rise even if the clock does not.
    this.#lastIdTime = Math.max(time, this.#lastIdTime + 1);
    return { id: timeOrderedId(this.#lastIdTime), time: formatTime(time), ...deed };
  }

  #put(ring: Ring, entry: AuditEntry): void {
    ring.put(entry);
    this.#unsaved.add(ring);
  }

  #deny(tenant: string, deed: Deed): void {
    const trail = this.trailOf(tenant);
    const now = this.context.clock.now();
    if (now - trail.minute.start >= MINUTE) trail.minute = { start: now, seen: new Map() };
    const { seen } = trail.minute;
    const own = JSON.stringify(deed);
    const key = seen.has(own) || seen.size < AUDIT_SIZES.denialsPerMinute ? own : "";
    const earlier = seen.get(key);
    const entry = earlier ?? this.#entryOf(key === own ? deed : FLOOD);
    seen.set(key, entry);
    this.#put(trail.denials, entry);
    // A repeat costs no write of its own: its count goes with the next save.
    if (earlier) earlier.times = (earlier.times ?? 1) + 1;
    else void this.save();
  }
}

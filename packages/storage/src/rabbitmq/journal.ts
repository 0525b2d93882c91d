import { HOUR } from "@agentbus/protocol";
import { fewAtATime } from "../broker/few-at-a-time.ts";
import type { LogRecord } from "../bus-log.ts";
import { scanAll } from "../state-store.ts";
import { JournalSegment, type JournalSurroundings, MARK_PREFIX, SEGMENT_PREFIX } from "./journal-segment.ts";
import type { Session } from "./session.ts";

const SEGMENT_SPAN = 6 * HOUR;

/** The serials between which a mailbox's unacknowledged records lie. */
export type SerialRange = readonly [first: string, last: string];

/**
 * Each tenant's journal, as a row of stream queues. A stream can be shortened only by the broker's own retention,
 * which knows nothing of acks or of the hub's clock, so the hub trims by deleting whole streams.
 */
export class Journal {
  readonly #segments = new Map<string, JournalSegment[]>();

  constructor(private readonly around: JournalSurroundings) {}

  async load(): Promise<void> {
    const { state } = this.around.context;
    for await (const [key, until] of scanAll(state, SEGMENT_PREFIX)) {
      const [tenant = "", id = ""] = key.slice(SEGMENT_PREFIX.length).split("/");
      this.#add(new JournalSegment(tenant, id, Number(until), this.around));
    }
    for await (const [key, latest] of scanAll(state, MARK_PREFIX)) {
      const [tenant = "", id, offset] = key.slice(MARK_PREFIX.length).split("/");
      const segment = this.#of(tenant).find((candidate) => candidate.id === id);
      segment?.marks.push({ offset: Number(offset), latest: Number(latest) });
    }
  }

  get segments(): JournalSegment[] {
    return [...this.#segments.values()].flat();
  }

  /** Declares the streams again, and has those that take appends ready for them. */
  async restore(session: Session): Promise<void> {
    await fewAtATime(this.segments, (segment) => segment.declare(session));
    for (const segments of this.#segments.values()) {
      const newest = segments.at(-1);
      if (!newest?.isUsable || session.blocked) continue;
      // A broker that takes no publishes for now is still good for reading.
      await newest.measure(session).catch((error) => {
        if (!session.blocked) throw error;
      });
    }
  }

  /** The segment that takes a tenant's records up to this time, ready for them. */
  async segmentFor(session: Session, tenant: string, time: number): Promise<JournalSegment> {
    const newest = this.#of(tenant).at(-1);
    if (newest?.isUsable && time < newest.until) {
      await newest.measure(session);
      return newest;
    }
    const segment = new JournalSegment(tenant, this.around.nextSerial(), time + SEGMENT_SPAN, this.around);
    await segment.create(session);
    this.#add(segment);
    return segment;
  }

  async *pages(session: Session, tenant: string, from: number): AsyncGenerator<LogRecord[]> {
    for (const segment of this.#of(tenant)) {
      try {
        if (segment.isUsable && segment.latest >= from) yield* segment.pages(session, from);
      } catch (error) {
        if (segment.isUsable) throw error;
      }
    }
  }

  /** Whether any of the segment's records can lie in the range. */
  overlaps(segment: JournalSegment, [first, last]: SerialRange): boolean {
    const next = this.#of(segment.tenant).find(({ id }) => id > segment.id);
    return last > segment.id && (!next || first < next.id);
  }

  async delete(session: Session, segment: JournalSegment): Promise<void> {
    await segment.delete(session);
    const others = this.#of(segment.tenant).filter((other) => other !== segment);
    this.#segments.set(segment.tenant, others);
  }

  #of(tenant: string): readonly JournalSegment[] {
    return this.#segments.get(tenant) ?? [];
  }

  #add(segment: JournalSegment): void {
    this.#segments.set(segment.tenant, [...this.#of(segment.tenant), segment]);
  }
}

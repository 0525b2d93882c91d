import { PositionQueue } from "../embedded/position-queue.ts";
import { type Mailbox, mailboxOfKey } from "../mailbox.ts";
import { type StateStore, scanAll } from "../state-store.ts";
import { type Location, precedes, START } from "./connection.ts";
import { positionOf, type Segment, segmentOf } from "./segment.ts";

// Which mailbox holds which record of the stream. An append waits for the broker alone, since the stream says whom each
// record is for: the index is saved afterwards, always as a whole, and a start reads the stream on from its `tip`.
//
//   head                     the tip, the last segment's id, and the tails that the broker has lost
//   mailbox/KEY              the position that it has acknowledged up to
//   unread/ID                a segment with unacknowledged entries, and whose they are
//   journal/TENANT/TIME/ID   every segment, until it is trimmed

export interface Queue {
  readonly mailbox: Mailbox;
  readonly positions: PositionQueue;
  acked: number;
}

interface Head {
  tip: Location;
  lastId: number;
  /** Of the segments up to this id, those behind this location are gone. */
  losses: [lastId: number, end: Location][];
}

type Deliveries = [mailboxKey: string, indexes: number[]][];

const JOURNAL_PAGE = 200;
/** Bounds how much of the stream a start after a crash has to read. */
const MAX_UNSAVED_SEGMENTS = 128;

/** Numbers in keys sort as text. */
const sortable = (number: number): string => String(Math.max(0, Math.floor(number))).padStart(16, "0");

export class StreamIndex {
  readonly queues = new Map<string, Queue>();
  readonly #unread = new Map<number, { segment: Segment; entries: number; saved: boolean }>();
  #head: Head = { tip: START, lastId: 0, losses: [] };
  /** Rows that memory already shows; `null` deletes. They are serialised when saved, and many go before that. */
  #changes = new Map<string, unknown>();
  #saving: Promise<unknown> = Promise.resolve();
  #nextSave: Promise<void> | undefined;
  #unsavedIds: number[] = [];

  constructor(
    private readonly state: StateStore,
    private readonly prefix: string,
    private readonly onFinished: (segmentId: number) => void,
  ) {}

  async restore(): Promise<void> {
    const [head] = await this.state.get([`${this.prefix}head`]);
    if (head) this.#head = JSON.parse(head);
    const mailboxes = `${this.prefix}mailbox/`;
    for await (const [row, acked] of scanAll(this.state, mailboxes)) {
      const mailbox = mailboxOfKey(row.slice(mailboxes.length));
      this.queues.set(mailbox.key, { mailbox, positions: new PositionQueue(), acked: Number(acked) });
    }
    for await (const [, row] of scanAll(this.state, `${this.prefix}unread/`, { pageSize: 100 })) {
      const [segment, deliveries] = JSON.parse(row) as [Segment, Deliveries];
      const entries = this.#enqueue(segment, deliveries);
      if (entries > 0) this.#unread.set(segment.id, { segment, entries, saved: true });
      else this.#changes.set(`unread/${sortable(segment.id)}`, null);
    }
  }

  /** The location of the last item that it has taken in. */
  get tip(): Location {
    return this.#head.tip;
  }

  /** The segment with this id, as long as a mailbox holds an entry of it. */
  unread(id: number): Segment | undefined {
    return this.#unread.get(id)?.segment;
  }

  /** Takes in the stream's next item. `recipients` has the mailboxes of each of its records. */
  add(tenant: string, item: Omit<Segment, "id">, recipients: readonly (readonly Mailbox[])[]): Segment {
    const segment = { id: ++this.#head.lastId, ...item };
    this.#head.tip = segment.location;
    const indexes = new Map<string, number[]>();
    recipients.forEach((mailboxes, index) => {
      for (const mailbox of mailboxes) {
        const own = indexes.get(mailbox.key);
        if (own) own.push(index);
        else indexes.set(mailbox.key, [index]);
        if (!own && !this.queues.has(mailbox.key)) this.#create(mailbox, segment);
      }
    });
    const deliveries = [...indexes];
    if (deliveries.length > 0) {
      this.#unread.set(segment.id, { segment, entries: this.#enqueue(segment, deliveries), saved: false });
      this.#changes.set(`unread/${sortable(segment.id)}`, [segment, deliveries]);
    }
    this.#changes.set(journalKey(tenant, segment), segment).set("head", this.#head);
    // A failed save keeps its changes for the next.
    if (this.#unsavedIds.push(segment.id) === MAX_UNSAVED_SEGMENTS) this.save().catch(() => {});
    return segment;
  }

  #create(mailbox: Mailbox, first: Segment): void {
    // Older rows may name a dropped mailbox of the same name. Their entries count as acknowledged.
    const acked = positionOf(first.id, 0) - 1;
    this.queues.set(mailbox.key, { mailbox, positions: new PositionQueue(), acked });
    this.#changes.set(`mailbox/${mailbox.key}`, acked);
  }

  #enqueue({ id }: Segment, deliveries: Deliveries): number {
    let entries = 0;
    for (const [key, indexes] of deliveries) {
      const queue = this.queues.get(key);
      for (const index of indexes) {
        const position = positionOf(id, index);
        if (!queue || position <= queue.acked) continue;
        queue.positions.push(position);
        entries++;
      }
    }
    return entries;
  }

  ack({ key }: Mailbox, position: number): void {
    const queue = this.queues.get(key);
    if (!queue || !(position > queue.acked)) return;
    queue.acked = position;
    this.#changes.set(`mailbox/${key}`, position);
    for (const removed of queue.positions.removeThrough(position)) {
      const id = segmentOf(removed);
      const unread = this.#unread.get(id);
      if (!unread || --unread.entries > 0) continue;
      this.#unread.delete(id);
      if (unread.saved) this.#changes.set(`unread/${sortable(id)}`, null);
      else this.#changes.delete(`unread/${sortable(id)}`);
      this.onFinished(id);
    }
  }

  drop(mailbox: Mailbox): void {
    this.ack(mailbox, Number.POSITIVE_INFINITY);
    if (this.queues.delete(mailbox.key)) this.#changes.set(`mailbox/${mailbox.key}`, null);
  }

  isLost({ id, location }: Segment): boolean {
    return this.#head.losses.some(([lastId, end]) => id <= lastId && precedes(end, location));
  }

  /** The unacknowledged entries that `rewind(end)` would turn into gaps. */
  entriesBehind(end: Location): number {
    let total = 0;
    for (const { segment, entries } of this.#unread.values()) {
      if (precedes(end, segment.location) && !this.isLost(segment)) total += entries;
    }
    return total;
  }

  /** Notes that the stream ends at `end`, before the tip: the broker may give the locations behind it out again. */
  rewind(end: Location): void {
    this.#head.losses.push([this.#head.lastId, end]);
    this.#head.tip = end;
    this.#changes.set("head", this.#head);
  }

  /** A tenant's saved segments by time, in pages: from the first with a record at `from`, to the last that is there now. */
  async *segments(tenant: string, from: number): AsyncGenerator<Segment[]> {
    const { lastId } = this.#head;
    const prefix = `${this.prefix}journal/${tenant}/`;
    let after = prefix + sortable(from);
    for (let limit = 1; ; limit = Math.min(limit * 4, JOURNAL_PAGE)) {
      const rows = await this.state.scan(prefix, { after, limit });
      const page = rows.map(([, row]) => JSON.parse(row) as Segment).filter(({ id }) => id <= lastId);
      if (page.length > 0) yield page;
      else if (rows.length === 0 || rows.length < limit) return;
      after = rows.at(-1)?.[0] ?? after;
    }
  }

  /** The tenants that have saved segments. */
  async *tenants(): AsyncGenerator<string> {
    const prefix = `${this.prefix}journal/`;
    for (let after = ""; ; ) {
      const [[key] = []] = await this.state.scan(prefix, { after, limit: 1 });
      if (!key) return;
      const tenant = key.slice(prefix.length, key.indexOf("/", prefix.length));
      yield tenant;
      after = `${prefix}${tenant}/~`;
    }
  }

  forget(tenant: string, segments: readonly Segment[]): void {
    for (const segment of segments) this.#changes.set(journalKey(tenant, segment), null);
  }

  /** Stores every change so far. Those made while one save is under way share the next. */
  save(): Promise<void> {
    if (!this.#nextSave) {
      this.#nextSave = this.#saving.then(() => this.#write());
      this.#saving = this.#nextSave.catch(() => {});
    }
    return this.#nextSave;
  }

  async #write(): Promise<void> {
    this.#nextSave = undefined;
    const changes = this.#changes;
    if (changes.size === 0) return;
    this.#changes = new Map();
    for (const id of this.#unsavedIds.splice(0)) {
      const unread = this.#unread.get(id);
      if (unread) unread.saved = true;
    }
    try {
      await this.state.write(
        Array.from(changes, ([key, row]) => ({
          key: this.prefix + key,
          value: row === null ? null : JSON.stringify(row),
        })),
      );
    } catch (error) {
      this.#changes = new Map([...changes, ...this.#changes]);
      throw error;
    }
  }
}

function journalKey(tenant: string, { time, id }: Segment): string {
  return `journal/${tenant}/${sortable(time)}/${sortable(id)}`;
}

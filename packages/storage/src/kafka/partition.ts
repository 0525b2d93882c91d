// The hub's knowledge of one partition, and its stored form. Under the partition's prefix the state store holds:
//
//   mailbox/KEY  that the mailbox exists and lives here, with the offset that it has reached; written at each ack
//   end          the offset up to which records are in the index; a start reads the broker only from there
//   index/N      offsets that were unread at a checkpoint, by audience
//
// Apart from `acknowledge`, whatever changes a partition runs in the writer's turn.
import { type Mailbox, mailboxOfKey } from "../mailbox.ts";
import { type StateStore, type StateWrite, scanAll } from "../state-store.ts";
import { type AudienceOffsets, Backlog, type Gap, type Place } from "./backlog.ts";
import type { TopicPartition } from "./client.ts";
import { joinKeys, RecipientLists, splitKeys } from "./recipient-lists.ts";
import type { Role } from "./topics.ts";

export const STATE_PREFIX = "log/kafka/";

/** A start after a crash reads at most about this many records of each partition again. */
const CHECKPOINT_RECORDS = 20_000;

export class Partition implements TopicPartition {
  readonly backlog = new Backlog();
  readonly lists: RecipientLists;
  /** The broker holds nothing below this offset. */
  start = 0;
  /** Every record below this offset is in the backlog. */
  end = 0;
  /** Counts the times that the broker lost its last records, after which offsets name other records. */
  epoch = 0;

  readonly #prefix: string;
  #saved = { end: 0, rows: 0, offsets: 0, epoch: 0 };
  /** The highest offset that a mailbox had reached when the hub started. */
  #reached = 0;

  constructor(
    readonly role: Role,
    readonly topic: string,
    readonly index: number,
    private readonly state: StateStore,
  ) {
    this.#prefix = `${STATE_PREFIX}${role}/${index}/`;
    this.lists = new RecipientLists(state, this.#prefix);
  }

  async load(): Promise<void> {
    const mailboxPrefix = `${this.#prefix}mailbox/`;
    for await (const [key, value] of scanAll(this.state, mailboxPrefix)) {
      const [from, gaps] = JSON.parse(value) as [number, Gap[]];
      this.backlog.open(mailboxOfKey(key.slice(mailboxPrefix.length)), from, gaps);
      this.#reached = Math.max(this.#reached, from);
    }
    await this.lists.load();
    for await (const [, value] of scanAll(this.state, `${this.#prefix}index/`, { pageSize: 20 })) {
      this.#saved.rows++;
      for (const [id, offsets] of JSON.parse(value) as AudienceOffsets[]) {
        this.#saved.offsets += offsets.length;
        this.backlog.add(id, (await this.lists.expand(splitKeys(id))) ?? [], offsets);
      }
    }
    const [end = 0] = await this.state.get([`${this.#prefix}end`]);
    this.end = this.#saved.end = Number(end);
  }

  /** The broker is known to have had records up to here. */
  get confirmed(): number {
    return Math.max(this.end, this.#reached);
  }

  /** Stores mailboxes ahead of their first record. They take nothing from before, when a namesake may have lived. */
  async create(mailboxes: readonly Mailbox[]): Promise<void> {
    await this.state.write(mailboxes.map((mailbox) => this.#rowOf({ mailbox, from: this.end, gaps: [] })));
    for (const mailbox of mailboxes) this.backlog.open(mailbox, this.end);
  }

  drop(place: Place): Promise<void> {
    this.backlog.remove(place);
    return this.state.write([{ key: this.#rowOf(place).key, value: null }]);
  }

  /** Takes in the next record. `named` is what it says of its mailboxes, and `members` what that means. */
  accept(offset: number, named: readonly Mailbox[], members: readonly Mailbox[]): void {
    this.backlog.add(named.length === 1 ? (named[0] as Mailbox).key : joinKeys(named), members, [offset]);
    this.lists.noteUse(named, offset);
    this.end = offset + 1;
  }

  acknowledge(place: Place, at: number): Promise<void> {
    this.backlog.advance(place, Math.floor(at) + 1);
    if (place.gaps.length > 0) place.gaps = place.gaps.filter((gap) => gap.at > at);
    return this.state.write([this.#rowOf(place)]);
  }

  /** Something other than the hub deleted the records below `start`, unless nobody waited for them. */
  async loseHead(start: number, time: number): Promise<void> {
    const losers = this.backlog.loseHead(start, time);
    this.start = start;
    this.end = Math.max(this.end, start);
    if (losers.length > 0) await this.state.write(losers.map((place) => this.#rowOf(place)));
  }

  loseTail(end: number, time: number): void {
    this.backlog.loseTail(end, time);
    this.start = Math.min(this.start, end);
    this.end = this.#reached = end;
    this.epoch++;
  }

  /** Whether to `checkpoint` before confirming more. After a lost tail the stored offsets would hide new records. */
  get checkpointDue(): boolean {
    return this.epoch !== this.#saved.epoch || this.end - this.#saved.end >= CHECKPOINT_RECORDS;
  }

  /** Adds a row for what is new, or writes the index afresh once most of what it lists has been read. */
  async checkpoint(): Promise<void> {
    const saved = this.#saved;
    const { end, epoch } = this;
    const rewound = epoch !== saved.epoch;
    const afresh = saved.offsets > 2 * this.backlog.prune() || rewound;
    if (!afresh && end === saved.end) return;

    const writes: StateWrite[] = [{ key: `${this.#prefix}end`, value: String(end) }, ...this.lists.unsaved()];
    const next = { ...saved, end, epoch, ...(afresh && { rows: 0, offsets: 0 }) };
    const added = this.backlog.since(afresh ? 0 : saved.end);
    if (added.length > 0) writes.push({ key: this.#indexKey(next.rows++), value: JSON.stringify(added) });
    for (const [, offsets] of added) next.offsets += offsets.length;
    for (let row = next.rows; row < saved.rows; row++) writes.push({ key: this.#indexKey(row), value: null });
    if (rewound) for (const place of this.backlog.places.values()) writes.push(this.#rowOf(place));
    await this.state.write(writes);
    this.#saved = next;
    this.lists.saved();
  }

  #indexKey(row: number): string {
    return `${this.#prefix}index/${String(row).padStart(10, "0")}`;
  }

  #rowOf({ mailbox, from, gaps }: Pick<Place, "mailbox" | "from" | "gaps">): StateWrite {
    return { key: `${this.#prefix}mailbox/${mailbox.key}`, value: JSON.stringify([from, gaps]) };
  }
}

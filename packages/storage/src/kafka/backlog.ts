// Who has yet to read what, in one partition.
//
// A list of offsets per mailbox would grow as subscribers × messages. So offsets are listed once per *audience*, the
// set of mailboxes that a record names. A mailbox keeps only the offset that it has reached, and the audiences in which
// something waits for it. The price is a merge on each read, across as many lists as the mailbox has audiences.
import { randomTag } from "@agentbus/protocol";
import type { Mailbox } from "../mailbox.ts";

interface Audience {
  readonly id: string;
  /** Ascending. */
  offsets: number[];
  /** The number of mailboxes for which something waits here. */
  readers: number;
}

/** Entries that the broker lost. It stands between two offsets, so `at` ends in .5. */
export interface Gap {
  readonly at: number;
  readonly count: number;
  readonly stamp: string;
  readonly time: number;
}

/** How far one mailbox has read. */
export interface Place {
  readonly mailbox: Mailbox;
  /** Everything below this offset is acknowledged, or older than the mailbox. */
  from: number;
  gaps: readonly Gap[];
  /** The number of records that wait. */
  waiting: number;
  readonly audiences: Set<Audience>;
}

export type AudienceOffsets = [id: string, offsets: number[]];

/** The number of offsets below `limit`. */
function countBelow(offsets: readonly number[], limit: number): number {
  let [low, high] = [0, offsets.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((offsets[middle] as number) < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class Backlog {
  readonly places = new Map<string, Place>();
  readonly #audiences = new Map<string, Audience>();

  open(mailbox: Mailbox, from: number, gaps: readonly Gap[] = []): Place {
    const place: Place = { mailbox, from, gaps, waiting: 0, audiences: new Set() };
    this.places.set(mailbox.key, place);
    return place;
  }

  remove(place: Place): void {
    this.advance(place, Number.POSITIVE_INFINITY);
    this.places.delete(place.mailbox.key);
  }

  /** Lists offsets, which follow all that the audience has, for those of its members that exist. */
  add(id: string, members: readonly Mailbox[], offsets: readonly number[]): void {
    const audience = this.#audiences.get(id) ?? { id, offsets: [], readers: 0 };
    for (const { key } of members) {
      const place = this.places.get(key);
      const unread = place ? offsets.length - countBelow(offsets, place.from) : 0;
      if (!place || unread === 0) continue;
      place.waiting += unread;
      if (place.audiences.has(audience)) continue;
      place.audiences.add(audience);
      if (audience.readers++ === 0) this.#audiences.set(id, audience);
    }
    if (audience.readers > 0) for (const offset of offsets) audience.offsets.push(offset);
  }

  /** The first offsets that wait for a mailbox, leaving out those below `from`. */
  next(place: Place, from: number, limit: number): number[] {
    const found: number[] = [];
    for (const { offsets } of place.audiences) {
      const start = countBelow(offsets, Math.max(from, place.from));
      const end = Math.min(offsets.length, start + limit);
      for (let index = start; index < end; index++) found.push(offsets[index] as number);
    }
    return place.audiences.size > 1 ? found.sort((a, b) => a - b).slice(0, limit) : found;
  }

  /** Moves a mailbox on to `from`. Returns the number of records that it passed. */
  advance(place: Place, from: number): number {
    if (from <= place.from) return 0;
    const before = place.waiting;
    for (const audience of place.audiences) {
      const passed = countBelow(audience.offsets, from);
      place.waiting -= passed - countBelow(audience.offsets, place.from);
      if (passed === audience.offsets.length) this.#leave(place, audience);
    }
    place.from = from;
    return before - place.waiting;
  }

  /** The broker has nothing below `start` any more. Returns the mailboxes that lost records. */
  loseHead(start: number, time: number): Place[] {
    return [...this.places.values()].filter((place) => {
      const unread = this.next(place, 0, 1)[0] ?? start;
      if (unread < start) this.#markGap(place, start, this.advance(place, start), time);
      return unread < start;
    });
  }

  /** The broker has nothing from `end` on any more, and will use those offsets again. */
  loseTail(end: number, time: number): void {
    for (const place of this.places.values()) {
      let lost = 0;
      for (const audience of place.audiences) {
        const { offsets } = audience;
        lost += offsets.length - countBelow(offsets, Math.max(end, place.from));
        if (countBelow(offsets, end) <= countBelow(offsets, place.from)) this.#leave(place, audience);
      }
      place.waiting -= lost;
      place.from = Math.min(place.from, end);
      this.#markGap(place, end, lost, time);
    }
    for (const { offsets } of this.#audiences.values()) offsets.length = countBelow(offsets, end);
  }

  /** Forgets the offsets that all of their audience has passed. Returns the number that remain. */
  prune(): number {
    const slowest = new Map<Audience, number>();
    for (const { audiences, from } of this.places.values()) {
      for (const audience of audiences) slowest.set(audience, Math.min(from, slowest.get(audience) ?? from));
    }
    let remaining = 0;
    for (const [audience, from] of slowest) {
      const passed = countBelow(audience.offsets, from);
      if (passed > 0) audience.offsets = audience.offsets.slice(passed);
      remaining += audience.offsets.length;
    }
    return remaining;
  }

  /** The listed offsets from `from` on. */
  since(from: number): AudienceOffsets[] {
    return [...this.#audiences.values()]
      .map(({ id, offsets }): AudienceOffsets => [id, offsets.slice(countBelow(offsets, from))])
      .filter(([, offsets]) => offsets.length > 0);
  }

  /** The lowest listed offset. Right after `prune`, that is the first that anybody waits for. */
  get lowest(): number {
    let lowest = Number.POSITIVE_INFINITY;
    for (const { offsets } of this.#audiences.values()) lowest = Math.min(lowest, offsets[0] ?? lowest);
    return lowest;
  }

  #leave(place: Place, audience: Audience): void {
    place.audiences.delete(audience);
    if (--audience.readers === 0) this.#audiences.delete(audience.id);
  }

  /** Puts one gap just below `offset`, which takes in any gaps that stood there or further on. */
  #markGap(place: Place, offset: number, lost: number, time: number): void {
    const at = offset - 0.5;
    const count = place.gaps.reduce((sum, gap) => sum + (gap.at >= at ? gap.count : 0), lost);
    if (count > 0) place.gaps = [...place.gaps.filter((gap) => gap.at < at), { at, count, stamp: randomTag(), time }];
  }
}

import { KIB, MIB, Turns } from "@agentbus/protocol";
import { BusLogUnavailable, type Entry, type ReadOptions } from "../bus-log.ts";
import { decodeEntry, derivedStamp } from "../record-codec.ts";
import type { Fetched, KafkaClient } from "./client.ts";
import type { Home } from "./layout.ts";
import type { Partition } from "./partition.ts";
import { RecordCache } from "./record-cache.ts";

export interface Position {
  /** A record's offset, or a gap's place between two. */
  readonly at: number;
  readonly epoch: number;
}

/** A record that the hub has just appended. */
export interface Appended {
  readonly offset: number;
  readonly stamp: string;
  readonly time: number;
  readonly body: string;
  readonly bytes: number;
}

type Stored = Fetched & { readonly bytes: number };

const APPENDED_BYTES = 32 * MIB;
const FETCHED_BYTES = 16 * MIB;
/** A fetch reaches for the wanted records that lie this near the first, and guesses their size. */
const FETCH_SPAN = 512;
const GUESSED_RECORD_BYTES = 2 * KIB;

export function checkPosition({ epoch, topic }: Partition, position: Position): void {
  if (position.epoch === epoch) return;
  throw new BusLogUnavailable(`Kafka has lost records of ${topic} since this entry was read: read the mailbox again`);
}

/** Gives a mailbox's entries from memory, and fetches by offset those that are no longer there. */
export class Reader {
  // Two caches, so that one agent's old backlog cannot push out what the others are about to read.
  readonly appended = new RecordCache<Appended>(APPENDED_BYTES);
  readonly #fetched = new RecordCache<Stored>(FETCHED_BYTES);
  readonly #turns = new Turns();

  constructor(private readonly fetch: KafkaClient["fetch"]) {}

  /** Nothing, if the broker turns out not to hold what the index lists. */
  async read(
    { partition, place }: Home,
    { after, limit, maxBytes }: ReadOptions<Position>,
  ): Promise<Entry<Position>[] | undefined> {
    if (after) checkPosition(partition, after);
    const { epoch } = partition;
    const behind = after?.at ?? -1;
    const offsets = partition.backlog.next(place, Math.floor(behind) + 1, limit);
    const gaps = place.gaps.filter(({ at }) => at > behind);
    const entries: Entry<Position>[] = [];

    for (let next = 0, bytes = 0; entries.length < limit && (bytes < maxBytes || next === 0); ) {
      const [offset, gap] = [offsets[next], gaps[0]];
      if (gap && (offset === undefined || gap.at < offset)) {
        const { at, ...lost } = gap;
        entries.push({ type: "gap", ...lost, position: { at, epoch } });
        gaps.shift();
        continue;
      }
      if (offset === undefined) break;
      const record = this.#cached(partition, offset) ?? (await this.#load(partition, offset, offsets));
      if (!record || partition.epoch !== epoch) return undefined;
      const entry = entryOf(partition, record, { at: offset, epoch });
      entries.push(entry);
      bytes += entry.type === "record" ? entry.bytes : record.bytes;
      next++;
    }
    return entries;
  }

  #cached(partition: Partition, offset: number): Appended | Stored | undefined {
    return this.appended.get(partition, offset) ?? this.#fetched.get(partition, offset);
  }

  /** Fetches take turns, so that subscribers who catch up together find what the first of them fetched. */
  #load(partition: Partition, offset: number, wanted: readonly number[]): Promise<Appended | Stored | undefined> {
    return this.#turns.take("fetch", async () => {
      const cached = this.#cached(partition, offset);
      if (cached) return cached;
      const { epoch } = partition;
      const last = wanted.findLast((each) => each < offset + FETCH_SPAN) ?? offset;
      const fetched = await this.fetch(partition, offset, (last - offset + 1) * GUESSED_RECORD_BYTES);
      if (!fetched || partition.epoch !== epoch) return undefined;
      const records = fetched.map((record) => ({ ...record, bytes: record.value?.length ?? 0 }));
      this.#fetched.put(partition, records);
      return records[0];
    });
  }
}

function entryOf({ topic, index }: Partition, record: Appended | Stored, position: Position): Entry<Position> {
  const { time, bytes } = record;
  if ("body" in record) return { type: "record", stamp: record.stamp, time, body: record.body, bytes, position };
  const place = `${topic} ${index} ${position.at}`;
  // Kafka answers with a later record when compaction has removed the one that was asked for.
  if (record.offset !== position.at) return { type: "gap", count: 1, stamp: derivedStamp(place), time, position };
  return decodeEntry(record.value ?? Buffer.alloc(0), position, { place, time });
}

import { MIB } from "@agentbus/protocol";
import { ByteCache } from "../broker/byte-cache.ts";
import type { Entry, ReadOptions } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";
import { ITEMS_PER_EXCHANGE } from "./connection.ts";
import { entriesOf, fingerprintOf, gapEntry, indexOf, type Segment, segmentOf } from "./segment.ts";
import type { StreamIndex } from "./stream-index.ts";
import type { StreamLink } from "./stream-link.ts";

const CACHE_BYTES = 32 * MIB;
const ENTRY_OVERHEAD_BYTES = 200;

/** Gives a mailbox's entries from memory, and fetches the segments that are no longer there. */
export class StreamReader {
  readonly #cache = new ByteCache<number, Entry<number>[]>(CACHE_BYTES);
  readonly #loading = new Map<number, Promise<Entry<number>[]>>();

  constructor(
    private readonly index: StreamIndex,
    private readonly link: StreamLink,
  ) {}

  /** Keeps a segment's entries, if a mailbox holds any of them. */
  remember(id: number, entries: Entry<number>[], bytes: number): void {
    if (this.index.unread(id)) this.#cache.set(id, entries, bytes + entries.length * ENTRY_OVERHEAD_BYTES);
  }

  forget(id: number): void {
    this.#cache.delete(id);
  }

  async read(mailbox: Mailbox, options: ReadOptions<number>): Promise<Entry<number>[]> {
    const positions = this.index.queues.get(mailbox.key)?.positions.slice(options.after, options.limit) ?? [];
    const entries: Entry<number>[] = [];
    let loaded: Map<number, Entry<number>[]> | undefined;
    let bytes = 0;
    for (const position of positions) {
      const id = segmentOf(position);
      let held = loaded?.get(id) ?? this.#cache.get(id);
      if (!held) {
        const ahead = [...new Set(positions.slice(entries.length).map(segmentOf))];
        // Each round fetches more, so that a read that stops early has fetched little in vain.
        const ids = ahead.slice(0, Math.min(4 * (loaded?.size ?? 1), ITEMS_PER_EXCHANGE));
        loaded = new Map(await Promise.all(ids.map(async (each) => [each, await this.#load(each)] as const)));
        held = loaded.get(id);
      }
      let entry = held?.[indexOf(position)];
      if (!entry) {
        const segment = this.index.unread(id);
        // It was acknowledged during this read, and so is not lost.
        if (!segment) return this.read(mailbox, options);
        entry = gapEntry(segment, position);
      }
      entries.push(entry);
      if (entry.type === "record") bytes += entry.bytes;
      if (bytes >= options.maxBytes) break;
    }
    return entries;
  }

  /** A segment's bytes, unless the broker no longer has them. */
  async fetch(segment: Segment): Promise<Buffer | undefined> {
    this.link.checkAvailable();
    if (this.index.isLost(segment)) return undefined;
    const bytes = await this.link.call((connection) => connection.get(segment.location));
    return bytes && fingerprintOf(bytes) === segment.fingerprint ? bytes : undefined;
  }

  async #load(id: number): Promise<Entry<number>[]> {
    const [segment, cached] = [this.index.unread(id), this.#cache.get(id)];
    if (cached || !segment) return cached ?? [];
    // Readers share a fetch: a copy for each of thousands would make the broker drop us as a slow consumer.
    const loading = this.#loading.get(id) ?? this.#fetchEntries(segment).finally(() => this.#loading.delete(id));
    this.#loading.set(id, loading);
    return loading;
  }

  async #fetchEntries(segment: Segment): Promise<Entry<number>[]> {
    const bytes = await this.fetch(segment);
    if (!bytes) return [];
    const entries = entriesOf(segment, bytes);
    this.remember(segment.id, entries, bytes.length);
    return entries;
  }
}

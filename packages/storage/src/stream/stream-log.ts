import { DEFAULT_TENANT, type Durability, KIB, MIB, SECOND } from "@agentbus/protocol";
import { type BrokerContext, LEASE_IN_DOUBT } from "../backend.ts";
import { ByteCache } from "../broker/byte-cache.ts";
import { refuseDataLoss } from "../broker/start-checks.ts";
import { Turns } from "../broker/turns.ts";
import { type BusLog, BusLogUnavailable, type Entry, type LogRecord, type ReadOptions } from "../bus-log.ts";
import { SEGMENT_RECORDS, segmentOf } from "../embedded/segments.ts";
import { deadMailbox, type Mailbox } from "../mailbox.ts";
import { encodeRecord, MAX_BYTES_PER_CHARACTER, mayExceed, recordEntry } from "../record-codec.ts";
import { precedes, START, type StreamBroker, type StreamConnection, type StreamItem } from "./connection.ts";
import { type EncodedRecord, entriesOf, fingerprintOf, gapEntry, pack, recordsOf, type Segment } from "./segment.ts";
import { StreamIndex } from "./stream-index.ts";
import { StreamLink } from "./stream-link.ts";

// The log on Redis and NATS: one stream per hub, which is the journal, and an index of it, which is the mailboxes. A
// record is stored once for any number of mailboxes, and a mailbox costs the broker nothing. Appends go in flights: all
// that arrive while one flight awaits its confirmation form the next, whose segments are pipelined.

/** A reader of an old entry fetches its whole segment, so segments are small. */
const SEGMENT_LENGTH = 32 * KIB;
const SEGMENTS_PER_EXCHANGE = 32;
/** Bounds how much of the stream a start after a crash has to read. */
const MAX_UNSAVED_SEGMENTS = 128;
const CACHE_BYTES = 32 * MIB;
const ENTRY_OVERHEAD_BYTES = 200;
const HEARTBEAT = 5 * SECOND;

function* slices<T>(items: readonly T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += SEGMENTS_PER_EXCHANGE) {
    yield items.slice(start, start + SEGMENTS_PER_EXCHANGE);
  }
}

export class StreamLog implements BusLog<number> {
  readonly #cache = new ByteCache<number, Entry<number>[]>(CACHE_BYTES);
  readonly #loading = new Map<number, Promise<Entry<number>[]>>();
  readonly #index: StreamIndex;
  readonly #link: StreamLink;
  /** Whatever moves the index's tip takes turns here. */
  readonly #turns = new Turns();
  #gathering: { encoded: EncodedRecord[]; stored: Promise<void> } | undefined;
  #heartbeat: NodeJS.Timeout | undefined;

  static async open(broker: StreamBroker, context: BrokerContext): Promise<StreamLog> {
    const log = new StreamLog(broker, context);
    await log.#index.restore();
    await log.#link.connect();
    // Finds a silent outage, and what other programs wrote, while nobody appends.
    log.#heartbeat = setInterval(() => log.#refresh().catch(() => {}), HEARTBEAT).unref();
    return log;
  }

  private constructor(
    private readonly broker: StreamBroker,
    private readonly context: BrokerContext,
  ) {
    this.#index = new StreamIndex(context.state, `log/${broker.backend}/`, (id) => this.#cache.delete(id));
    this.#link = new StreamLink(broker, context, (connection) => this.#turns.take(() => this.#resume(connection)));
  }

  get durability(): Durability {
    return this.#link.latest.durability;
  }

  get outage(): string | undefined {
    return this.#link.outage;
  }

  async #resume({ end }: StreamConnection): Promise<void> {
    if (precedes(end, this.#index.tip)) {
      const lost = this.#index.entriesBehind(end);
      // At a start, a stream that was never written more likely means a wrong address than a loss.
      if (lost > 0 && !this.#heartbeat && !precedes(START, end)) {
        const problem = `it has none of this hub's ${lost} unread messages`;
        const remedy = "check the address and the hub id";
        refuseDataLoss(this.context, this.broker.name, [{ name: "missing_stream", problem, remedy }]);
      }
      this.context.warn(`${this.broker.name} has lost its newest messages, ${lost} of them unread`);
      this.#index.rewind(end);
    }
    // A rewind must be stored before its locations are given out again.
    await this.#index.save();
    await this.#catchUp();
  }

  #refresh(): Promise<void> {
    return this.#turns.take(async () => {
      this.#link.checkAvailable();
      await this.#catchUp();
    });
  }

  /** Takes in what the stream holds behind the tip: appends whose outcome was unknown, and other programs' writes. */
  async #catchUp(): Promise<void> {
    for (;;) {
      const items = await this.#link.call((connection) => connection.after(this.#index.tip));
      if (items.length === 0) return;
      for (const item of items) this.#takeIn(item);
    }
  }

  #takeIn({ location, text, mailbox = "" }: StreamItem): void {
    const records = recordsOf(text);
    const known = records.find((record) => record !== undefined);
    // Nobody knows whom undecodable bytes were for, unless their writer said so.
    const stray = this.#index.queues.get(mailbox)?.mailbox ?? deadMailbox(known?.tenant ?? DEFAULT_TENANT);
    const recipients = known ? records.map((record) => record?.mailboxes ?? [stray]) : [[stray]];
    const time = known ? Math.max(...records.map((record) => record?.time ?? 0)) : this.context.clock.now();
    this.#add(known?.tenant ?? stray.tenant, { location, fingerprint: fingerprintOf(text), time }, recipients);
  }

  #add(...item: Parameters<StreamIndex["add"]>): Segment {
    const segment = this.#index.add(...item);
    // A failed save keeps its changes for the next.
    if (this.#index.unsavedSegments === MAX_UNSAVED_SEGMENTS) this.#index.save().catch(() => {});
    return segment;
  }

  checkSize(record: LogRecord): void {
    const { latest } = this.#link;
    if (mayExceed(record, latest.maxBytes)) latest.checkSize?.(encodeRecord(record));
  }

  async append(records: readonly LogRecord[]): Promise<void> {
    this.#link.checkAvailable();
    for (const record of records) this.checkSize(record);
    const encoded = records.map((record) => ({ record, text: encodeRecord(record) }));
    if (!this.#gathering) {
      const gathered: EncodedRecord[] = [];
      this.#gathering = { encoded: gathered, stored: this.#turns.take(() => this.#fly(gathered)) };
    }
    for (const each of encoded) this.#gathering.encoded.push(each);
    return this.#gathering.stored;
  }

  async #fly(encoded: readonly EncodedRecord[]): Promise<void> {
    this.#gathering = undefined;
    const maxLength = Math.min(SEGMENT_LENGTH, this.#link.latest.maxBytes / MAX_BYTES_PER_CHARACTER);
    for (const segments of slices(pack(encoded, maxLength))) {
      this.#link.checkAvailable();
      if (this.context.fence?.held === false) throw new BusLogUnavailable(`${LEASE_IN_DOUBT}: retry`);
      const locations = await this.#link.call((connection) => connection.append(segments, this.#index.tip));
      if (!locations) await this.#catchUp();
      locations?.forEach((location, n) => {
        const { tenant, text, records } = segments[n] as (typeof segments)[number];
        const item = { location, fingerprint: fingerprintOf(text), time: Math.max(...records.map(({ time }) => time)) };
        const { id } = this.#add(
          tenant,
          item,
          records.map(({ mailboxes }) => mailboxes),
        );
        this.#remember(
          id,
          records.map((record, index) => recordEntry(record, id * SEGMENT_RECORDS + index)),
          text,
        );
      });
    }
  }

  #remember(id: number, entries: Entry<number>[], text: string): void {
    if (this.#index.unread(id)) this.#cache.set(id, entries, text.length + entries.length * ENTRY_OVERHEAD_BYTES);
  }

  /** A segment's text, unless the broker no longer has it. */
  async #fetch(segment: Segment): Promise<string | undefined> {
    this.#link.checkAvailable();
    if (this.#index.isLost(segment)) return undefined;
    const text = await this.#link.call((connection) => connection.get(segment.location));
    return text !== undefined && fingerprintOf(text) === segment.fingerprint ? text : undefined;
  }

  async #load(id: number): Promise<Entry<number>[]> {
    const [segment, cached] = [this.#index.unread(id), this.#cache.get(id)];
    if (cached || !segment) return cached ?? [];
    // Readers share a fetch: a copy for each of thousands would make the broker drop us as a slow consumer.
    const loading = this.#loading.get(id) ?? this.#fetchEntries(id, segment).finally(() => this.#loading.delete(id));
    this.#loading.set(id, loading);
    return loading;
  }

  async #fetchEntries(id: number, segment: Segment): Promise<Entry<number>[]> {
    const text = await this.#fetch(segment);
    if (text === undefined) return [];
    const entries = entriesOf(segment, text);
    this.#remember(id, entries, text);
    return entries;
  }

  async read(mailbox: Mailbox, options: ReadOptions<number>): Promise<Entry<number>[]> {
    const positions = this.#index.queues.get(mailbox.key)?.positions.slice(options.after, options.limit) ?? [];
    const entries: Entry<number>[] = [];
    let loaded: Map<number, Entry<number>[] | undefined> | undefined;
    let bytes = 0;
    for (const position of positions) {
      const id = segmentOf(position);
      let held = loaded?.get(id) ?? this.#cache.get(id);
      if (!held) {
        const ahead = [...new Set(positions.slice(entries.length).map(segmentOf))];
        // Each round fetches more, so that a read that stops early has fetched little in vain.
        const ids = ahead.slice(0, Math.min(4 * (loaded?.size ?? 1), SEGMENTS_PER_EXCHANGE));
        loaded = new Map(await Promise.all(ids.map(async (each) => [each, await this.#load(each)] as const)));
        held = loaded.get(id);
      }
      let entry = held?.[position % SEGMENT_RECORDS];
      if (!entry) {
        const segment = this.#index.unread(id);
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

  ack(mailbox: Mailbox, position: number): Promise<void> {
    this.#index.ack(mailbox, position);
    return this.#index.save();
  }

  depth(mailbox: Mailbox): number {
    return this.#index.queues.get(mailbox.key)?.positions.length ?? 0;
  }

  mailboxes(): Iterable<Mailbox> {
    return Array.from(this.#index.queues.values(), ({ mailbox }) => mailbox);
  }

  drop(mailbox: Mailbox): Promise<void> {
    this.#index.drop(mailbox);
    return this.#index.save();
  }

  async *journal(tenant: string, from: number): AsyncGenerator<LogRecord[]> {
    await this.#index.save();
    for await (const page of this.#index.segments(tenant, from)) {
      for (const segments of slices(page)) {
        const texts = await Promise.all(segments.map((segment) => this.#fetch(segment)));
        yield texts
          .flatMap((text) => (text === undefined ? [] : recordsOf(text)))
          .filter((record): record is LogRecord => record?.tenant === tenant && record.time >= from);
      }
    }
  }

  async trim(before: number): Promise<void> {
    await this.#refresh();
    await this.#index.save();
    for await (const tenant of this.#index.tenants()) {
      for await (const page of this.#index.segments(tenant, 0)) {
        const finished = page.filter(({ id, time }) => time < before && !this.#index.unread(id));
        if (finished.length > 0) await this.#remove(tenant, finished);
        if (page.some(({ time }) => time >= before)) break;
      }
    }
    await this.#index.save();
  }

  async #remove(tenant: string, segments: readonly Segment[]): Promise<void> {
    // If the acknowledgements were not stored first, a crash would bring their entries back as gaps.
    await this.#index.save();
    this.#link.checkAvailable();
    const locations = segments.filter((segment) => !this.#index.isLost(segment)).map(({ location }) => location);
    if (locations.length > 0) await this.#link.call((connection) => connection.remove(locations));
    this.#index.forget(tenant, segments);
  }

  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    await this.#turns.take(() => {});
    await this.#link.close();
    await this.#index.save();
  }
}

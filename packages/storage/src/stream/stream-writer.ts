// Appends go in flights: all that arrive while one flight awaits its confirmation form the next, whose segments are
// pipelined. The index takes a flight in without reading it back, unless something else came into the stream between.
import { DEFAULT_TENANT, Turns } from "@agentbus/protocol";
import { type BrokerContext, LEASE_IN_DOUBT } from "../backend.ts";
import { type Batch, batchesOf, decodeBatch, encodeBatch } from "../broker/batch.ts";
import { BusLogUnavailable, type LogRecord } from "../bus-log.ts";
import { deadMailbox } from "../mailbox.ts";
import { recordEntry } from "../record-codec.ts";
import { exchanges, type Location, type StreamItem } from "./connection.ts";
import { fingerprintOf, positionOf } from "./segment.ts";
import type { StreamIndex } from "./stream-index.ts";
import type { StreamLink } from "./stream-link.ts";
import type { StreamReader } from "./stream-reader.ts";

/** Adds to the stream, and keeps the index up with it. */
export class StreamWriter {
  readonly #turns = new Turns();
  #gathering: { records: LogRecord[]; stored: Promise<void> } | undefined;

  constructor(
    private readonly context: BrokerContext,
    private readonly index: StreamIndex,
    private readonly link: StreamLink,
    private readonly reader: StreamReader,
  ) {}

  /** Whatever moves the index's tip takes turns. */
  inTurn(work: () => Promise<void>): Promise<void> {
    return this.#turns.take("tip", work);
  }

  append(records: readonly LogRecord[]): Promise<void> {
    if (!this.#gathering) {
      const gathered: LogRecord[] = [];
      this.#gathering = { records: gathered, stored: this.inTurn(() => this.#fly(gathered)) };
    }
    for (const record of records) this.#gathering.records.push(record);
    return this.#gathering.stored;
  }

  /** Takes in what the stream holds behind the tip: appends whose outcome was unknown, and other programs' writes. */
  async catchUp(): Promise<void> {
    for (;;) {
      const items = await this.link.call((connection) => connection.after(this.index.tip));
      if (items.length === 0) return;
      for (const item of items) this.#takeIn(item);
    }
  }

  async #fly(records: readonly LogRecord[]): Promise<void> {
    // A turn that is free starts at once, before the appends of this tick have joined.
    await Promise.resolve();
    this.#gathering = undefined;
    for (const batches of exchanges(batchesOf(records, this.link.latest.maxBytes))) {
      this.link.checkAvailable();
      const items = batches.map(({ tenant, records }) => ({ tenant, bytes: encodeBatch(records) }));
      if (this.context.fence?.held === false) throw new BusLogUnavailable(`${LEASE_IN_DOUBT}: retry`);
      const locations = await this.link.call((connection) => connection.append(items, this.index.tip));
      if (!locations) await this.catchUp();
      else
        for (const [n, { bytes }] of items.entries()) this.#land(batches[n] as Batch, bytes, locations[n] as Location);
    }
  }

  #land({ tenant, records, time }: Batch, bytes: Buffer, location: Location): void {
    const recipients = records.map(({ mailboxes }) => mailboxes);
    const { id } = this.index.add(tenant, { location, fingerprint: fingerprintOf(bytes), time }, recipients);
    const entries = records.map((record, index) => recordEntry(record, positionOf(id, index)));
    this.reader.remember(id, entries, bytes.length);
  }

  #takeIn({ location, bytes, mailbox = "" }: StreamItem): void {
    const records = decodeBatch(bytes);
    const known = records.find((record) => record !== undefined);
    // Nobody knows whom undecodable bytes were for, unless their writer said so.
    const stray = this.index.queues.get(mailbox)?.mailbox ?? deadMailbox(known?.tenant ?? DEFAULT_TENANT);
    const recipients = known ? records.map((record) => record?.mailboxes ?? [stray]) : [[stray]];
    const time = known ? Math.max(...records.map((record) => record?.time ?? 0)) : this.context.clock.now();
    this.index.add(known?.tenant ?? stray.tenant, { location, fingerprint: fingerprintOf(bytes), time }, recipients);
  }
}

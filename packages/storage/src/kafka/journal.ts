import { KIB, MIB } from "@agentbus/protocol";
import type { LogRecord } from "../bus-log.ts";
import { decodeRecord } from "../record-codec.ts";
import { EARLIEST, type KafkaClient } from "./client.ts";
import type { Partition } from "./partition.ts";

export type JournalClient = Pick<KafkaClient, "fetch" | "offsetsAt">;

/** Fetches start small, because many callers want only the first few records, and then double. */
const FIRST_FETCH_BYTES = 32 * KIB;
const LARGEST_FETCH_BYTES = MIB;
const PAGE_RECORDS = 500;

/** One tenant's records in one partition, a fetch at a time. */
class Strand {
  /** The next is last. */
  records: LogRecord[] = [];
  #fetchBytes = FIRST_FETCH_BYTES;

  constructor(
    private readonly client: JournalClient,
    private readonly partition: Partition,
    private offset: number,
    private readonly end: number,
  ) {}

  /** Fetches until it holds a record, or has reached its end. */
  async fill(tenant: string, from: number): Promise<void> {
    const { client, partition } = this;
    while (this.records.length === 0 && this.offset < this.end) {
      const fetched = await client.fetch(partition, this.offset, this.#fetchBytes);
      this.#fetchBytes = Math.min(2 * this.#fetchBytes, LARGEST_FETCH_BYTES);
      if (!fetched) {
        // A trim has overtaken this reader, or the broker has lost its last records.
        const [start = 0] = await client.offsetsAt([partition], EARLIEST);
        this.offset = start > this.offset ? start : this.end;
        continue;
      }
      this.offset = (fetched.at(-1)?.offset ?? this.end) + 1;
      for (const { value, offset } of fetched.reverse()) {
        const record = value && offset < this.end ? decodeRecord(value) : undefined;
        if (record?.tenant !== tenant || record.time < from) continue;
        const mailboxes = await partition.lists.expand(record.mailboxes);
        const settled = await partition.lists.expand(record.settled ?? []);
        if (mailboxes) this.records.push({ ...record, mailboxes, settled });
      }
    }
  }

  get nextTime(): number {
    return this.records.at(-1)?.time ?? Number.POSITIVE_INFINITY;
  }
}

/** Merges the partitions by time, from the offsets that Kafka gives for `from`. Each keeps its own order. */
export async function* readJournal(
  client: JournalClient,
  partitions: readonly Partition[],
  tenant: string,
  from: number,
): AsyncGenerator<LogRecord[]> {
  const ends = partitions.map(({ end }) => end);
  // A negative time would be taken for one of Kafka's special values.
  const starts = await client.offsetsAt(partitions, Math.min(Math.max(0, Math.ceil(from)), Number.MAX_SAFE_INTEGER));
  let strands = partitions.flatMap((partition, n) => {
    const start = starts[n] as number;
    return start < 0 ? [] : [new Strand(client, partition, start, ends[n] as number)];
  });
  for (;;) {
    for (const strand of strands) await strand.fill(tenant, from);
    strands = strands.filter(({ records }) => records.length > 0);
    if (strands.length === 0) return;
    const page: LogRecord[] = [];
    for (let more = true; more && page.length < PAGE_RECORDS; ) {
      const { records } = strands.reduce((first, strand) => (strand.nextTime < first.nextTime ? strand : first));
      page.push(records.pop() as LogRecord);
      more = records.length > 0;
    }
    yield page;
  }
}

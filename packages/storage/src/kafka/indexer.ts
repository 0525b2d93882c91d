import { DEFAULT_TENANT, KIB, MIB } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import { deadMailbox, type Mailbox, mailbox } from "../mailbox.ts";
import { decodeRecord } from "../record-codec.ts";
import { EARLIEST, type Fetched, type KafkaClient, LATEST } from "./client.ts";
import type { Layout } from "./layout.ts";
import type { Partition } from "./partition.ts";

/** How much of a stray record goes to the dead-letter topic. */
const STRAY_BYTES = 64 * KIB;

/**
 * Brings the partitions in line with the broker. The hub indexes its own appends without reading them back, so this
 * reads only what it has not seen confirmed: appends from before a crash or an outage, and what others wrote.
 */
export class Indexer {
  constructor(
    private readonly client: KafkaClient,
    private readonly layout: Layout,
    private readonly context: BrokerContext,
  ) {}

  async sync(): Promise<void> {
    const { partitions } = this.layout;
    const [starts, ends] = await Promise.all([
      this.client.offsetsAt(partitions, EARLIEST),
      this.client.offsetsAt(partitions, LATEST),
    ]);
    for (const [n, partition] of partitions.entries()) {
      await this.#raiseStart(partition, starts[n] as number);
      // Strays that were moved here a moment ago are past the end that the broker gave.
      await this.reach(partition, partition.role === "dlq" ? await this.#endOf(partition) : (ends[n] as number));
    }
  }

  /** Makes `end` the partition's end, which is the broker's word. */
  async reach(partition: Partition, end: number): Promise<void> {
    while (partition.end < end) {
      const records = await this.client.fetch(partition, partition.end, MIB);
      if (!records?.length) throw new Error(`offset ${partition.end} of ${partition.topic} cannot be read`);
      for (const record of records) if (record.offset < end) await this.#index(partition, record);
      if ((records.at(-1) as Fetched).offset >= end) partition.end = end;
    }
    if (end < partition.confirmed) {
      this.#warnOfLoss(partition, end, partition.confirmed, "Their readers will find a gap");
      partition.loseTail(end, this.context.clock.now());
    }
    if (partition.checkpointDue) await partition.checkpoint();
  }

  async #endOf(partition: Partition): Promise<number> {
    return (await this.client.offsetsAt([partition], LATEST))[0] as number;
  }

  async #raiseStart(partition: Partition, start: number): Promise<void> {
    if (start <= partition.start) return;
    if (start > partition.end) this.#warnOfLoss(partition, partition.end, start, "Whom they were for is not known");
    await partition.loseHead(start, this.context.clock.now());
  }

  #warnOfLoss({ topic, index }: Partition, from: number, to: number, consequence: string): void {
    this.context.warn(`Kafka has lost offsets ${from} to ${to - 1} in partition ${index} of ${topic}. ${consequence}`);
  }

  async #index(partition: Partition, fetched: Fetched): Promise<void> {
    const { offset, value } = fetched;
    const record = value && decodeRecord(value);
    const members = record && (await partition.lists.expand(record.mailboxes));
    if (record && members) {
      partition.lists.noteUse(record.settled ?? [], offset);
      partition.accept(offset, record.mailboxes, members);
    } else {
      const owners = value ? await this.#placeGarbage(partition, fetched.key, value) : [];
      partition.accept(offset, owners, owners);
    }
  }

  /** Garbage goes to the direct mailbox that its key names, or else to its tenant's dead letters. */
  async #placeGarbage(partition: Partition, key: Buffer | null, value: Buffer): Promise<Mailbox[]> {
    const [prefix = "", ...name] = String(key ?? "").split(":");
    const addressee = mailbox(prefix, "direct", name.join(":"));
    if (partition.backlog.places.has(addressee.key)) return [addressee];

    const dead = deadMailbox(this.layout.tenants.has(prefix) ? prefix : DEFAULT_TENANT);
    const { topic, index } = this.layout.ofTenant("dlq", dead.tenant);
    if (partition.topic === topic && partition.index === index) {
      if (!this.layout.homeOf(dead)) await this.layout.create(partition, [dead]);
      return [dead];
    }
    const stray = {
      key: Buffer.from(`${dead.tenant}:${dead.name}`),
      value: value.subarray(0, STRAY_BYTES),
      time: this.context.clock.now(),
    };
    await this.client.produce([{ topic, index, records: [stray] }]);
    return [];
  }
}

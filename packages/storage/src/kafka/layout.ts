import kafkajs, { type PartitionMetadata } from "kafkajs";
import type { BrokerContext } from "../backend.ts";
import type { LogRecord } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";
import type { Place } from "./backlog.ts";
import { Partition } from "./partition.ts";
import { ROLES, type Role, topicOf } from "./topics.ts";

export interface Home {
  readonly partition: Partition;
  readonly place: Place;
}

/** An outbox takes direct records too, and keeps them in one order with the others. */
const ROLE_OF_KIND: Record<Mailbox["kind"], Role> = { direct: "direct", topic: "topic", outbox: "topic", dead: "dlq" };

/** Kafka's usual hash, so that a record from another producer lands beside ours if it has the same key. */
const partitionByKey = kafkajs.Partitioners.DefaultPartitioner();

/** Which partition holds what. A mailbox stays in one for life, which is what makes it first-in-first-out. */
export class Layout {
  /** Those of the dead-letter topic come last. */
  readonly partitions: Partition[];
  readonly tenants = new Set<string>();
  readonly #homes = new Map<string, Home>();
  readonly #byTenant = new Map<string, Partition>();

  /** `widths` are the numbers of partitions at the first start. Any that were added since stay unused. */
  constructor(
    { hubId, state }: BrokerContext,
    readonly widths: Record<Role, number>,
  ) {
    this.partitions = ROLES.flatMap((role) =>
      Array.from({ length: widths[role] }, (_, index) => new Partition(role, topicOf(hubId, role), index, state)),
    );
  }

  async load(): Promise<void> {
    for (const partition of this.partitions) {
      await partition.load();
      for (const place of partition.backlog.places.values()) this.#enter(partition, place);
    }
  }

  homeOf({ key }: Mailbox): Home | undefined {
    return this.#homes.get(key);
  }

  homes(): Iterable<Home> {
    return this.#homes.values();
  }

  /** Direct mailboxes are spread by name. The others go by tenant, so that one record can serve them all. */
  partitionOf({ tenant, kind, target, mailboxes: [first] }: LogRecord): Partition {
    const home = first && this.homeOf(first);
    if (home) return home.partition;
    const role = ROLE_OF_KIND[first?.kind ?? kind];
    return role === "direct" ? this.#hashed(role, `${tenant}:${first?.name ?? target}`) : this.ofTenant(role, tenant);
  }

  ofTenant(role: "topic" | "dlq", tenant: string): Partition {
    const partition = this.#byTenant.get(`${role} ${tenant}`) ?? this.#hashed(role, tenant);
    this.#byTenant.set(`${role} ${tenant}`, partition);
    return partition;
  }

  /** Every partition that can hold a record of this tenant. */
  holding(tenant: string): Partition[] {
    const direct = this.partitions.filter(({ role }) => role === "direct");
    return [...direct, this.ofTenant("topic", tenant), this.ofTenant("dlq", tenant)];
  }

  async create(partition: Partition, mailboxes: readonly Mailbox[]): Promise<void> {
    await partition.create(mailboxes);
    for (const { key } of mailboxes) this.#enter(partition, partition.backlog.places.get(key) as Place);
  }

  async drop(mailbox: Mailbox): Promise<void> {
    const home = this.homeOf(mailbox);
    this.#homes.delete(mailbox.key);
    await home?.partition.drop(home.place);
  }

  #enter(partition: Partition, place: Place): void {
    this.#homes.set(place.mailbox.key, { partition, place });
    this.tenants.add(place.mailbox.tenant);
  }

  #hashed(role: Role, key: string): Partition {
    const choices = this.partitions.filter((partition) => partition.role === role);
    const partitionMetadata = choices.map(() => ({}) as PartitionMetadata);
    return choices[partitionByKey({ topic: role, partitionMetadata, message: { key, value: null } })] as Partition;
  }
}

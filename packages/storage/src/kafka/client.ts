import { SECOND } from "@agentbus/protocol";
import kafkajs, { type Broker, type Cluster, type ITopicConfig, type PartitionMetadata } from "kafkajs";
import { CALL_DEADLINE, withDeadline } from "../broker/health.ts";
import type { Endpoint } from "./endpoint.ts";
import { type OutgoingRecord, produceRequest } from "./produce-request.ts";
import { Session } from "./session.ts";

export interface TopicPartition {
  readonly topic: string;
  readonly index: number;
}

export interface Fetched {
  readonly offset: number;
  readonly time: number;
  readonly key: Buffer | null;
  /** Nothing, for the marker of a transaction. */
  readonly value: Buffer | undefined;
}

export interface GroupOffset extends TopicPartition {
  readonly offset: number;
  readonly metadata: string;
}

/** The newest claim on a transactional id. */
export interface Producer {
  readonly transactionalId: string;
  readonly producerId: string;
  readonly producerEpoch: number;
}

/** What `offsetsAt` takes in place of a time. */
export const EARLIEST = -2;
export const LATEST = -1;

type ByTopic<Part> = { topic: string; partitions: (Part & { partition: number })[] }[];

/** The requests that kafkajs has and does not declare. */
interface FullBroker extends Broker {
  connectionPool: {
    send(
      produce: object,
    ): Promise<{ topics: { topicName: string; partitions: { partition: number; baseOffset: string }[] }[] }>;
  };
  listOffsets(request: object): Promise<{ responses: ByTopic<{ offset: string }> }>;
  deleteRecords(request: object): Promise<unknown>;
  deleteGroups(groups: string[]): Promise<{ results: { error?: Error }[] }>;
  initProducerId(request: object): Promise<Omit<Producer, "transactionalId">>;
  addOffsetsToTxn(request: object): Promise<void>;
  txnOffsetCommit(request: object): Promise<void>;
  endTxn(request: object): Promise<void>;
  createTopics(request: object): Promise<unknown>;
  describeConfigs(request: object): Promise<{
    resources: { configEntries: { configName: string; configValue: string }[] }[];
  }>;
}

interface RawRecord {
  offset: string;
  timestamp: string;
  key: Buffer | null;
  value: Buffer | null;
  isControlRecord: boolean;
}

const READ_UNCOMMITTED = 0;
const NO_GENERATION = -1;
const [GROUPS, TRANSACTIONS] = [0, 1];
const TRANSACTION_TIMEOUT_MS = 60 * SECOND;
const BROKER_TIMEOUT_MS = CALL_DEADLINE - SECOND;

/** Kafka's name for an error, such as `OFFSET_OUT_OF_RANGE`, from under kafkajs's wrappers. */
export function errorType(error: unknown): string | undefined {
  const { type, name, cause, errors } = error as Error & { type?: string; errors?: unknown[] };
  if (name === "KafkaJSOffsetOutOfRange") return "OFFSET_OUT_OF_RANGE";
  const inner = errors?.[0] ?? cause;
  return type ?? (inner ? errorType(inner) : undefined);
}

function byTopic<Item extends TopicPartition, Part>(items: readonly Item[], part: (item: Item) => Part): ByTopic<Part> {
  return [...new Set(items.map(({ topic }) => topic))].map((topic) => ({
    topic,
    partitions: items.filter((item) => item.topic === topic).map((item) => ({ partition: item.index, ...part(item) })),
  }));
}

function offsetsByTopic(offsets: readonly GroupOffset[]): ByTopic<{ offset: string; metadata: string }> {
  return byTopic(offsets, ({ offset, metadata }) => ({ offset: String(offset), metadata }));
}

function answerFor<Part>(answers: ByTopic<Part>, { topic, index }: TopicPartition): Part {
  const found = answers.find((each) => each.topic === topic)?.partitions.find((each) => each.partition === index);
  if (!found) throw new Error(`the answer leaves out partition ${index} of ${topic}`);
  return found;
}

/** Kafka's requests, each sent once and given a deadline. After a failure, call `connect` again. */
export class KafkaClient {
  #sessions: Session[] = [];
  #cluster: Cluster | undefined;

  constructor(private readonly endpoint: Endpoint) {}

  get connected(): boolean {
    return this.#cluster !== undefined;
  }

  /** Tries all servers at once, so that a silent one costs no time. */
  async connect(): Promise<void> {
    this.disconnect();
    const sessions = this.endpoint.servers.map((server) => new Session(this.endpoint, server));
    this.#sessions = sessions;
    const attempts = sessions.map(async ({ cluster }) => {
      await cluster.connect();
      return cluster;
    });
    try {
      this.#cluster = await withDeadline(Promise.any(attempts), CALL_DEADLINE);
    } catch (error) {
      throw error instanceof AggregateError ? error.errors[0] : error;
    } finally {
      for (const session of sessions) if (session.cluster !== this.#cluster) session.close();
    }
  }

  disconnect(reason?: string): void {
    this.#cluster = undefined;
    for (const session of this.#sessions.splice(0)) session.close(reason);
  }

  /** Learns who leads the partitions of these topics now. It fails if a topic is missing or has no leader. */
  locate(topics: string[]): Promise<PartitionMetadata[][]> {
    return this.#request(async (cluster) => {
      await cluster.addMultipleTargetTopics(topics);
      await cluster.refreshMetadata();
      return topics.map((topic) => cluster.findTopicPartitionMetadata(topic));
    });
  }

  /** Unless it exists. */
  createTopic(topic: ITopicConfig): Promise<void> {
    return this.#request(async (cluster) => {
      await cluster.refreshMetadata();
      const controller = (await cluster.findControllerBroker()) as FullBroker;
      await controller.createTopics({ topics: [topic], timeout: BROKER_TIMEOUT_MS }).catch((error) => {
        const type = errorType(error);
        if (type !== "TOPIC_ALREADY_EXISTS") throw new Error(`cannot create ${topic.topic}: ${type ?? error.message}`);
      });
    });
  }

  /** The settings that hold for a topic, whether its own or the cluster's. */
  async settingsOf(topic: string): Promise<Map<string, string>> {
    const resources = [{ type: kafkajs.ConfigResourceTypes.TOPIC, name: topic }];
    const [entries = []] = await this.#askLeaders([{ topic, index: 0 }], async (broker) => [
      (await broker.describeConfigs({ resources })).resources[0]?.configEntries,
    ]);
    return new Map(entries.map(({ configName, configValue }) => [configName, configValue]));
  }

  /** Gives the first offset of each batch, once all in-sync replicas have them all. */
  produce(batches: readonly (TopicPartition & { records: OutgoingRecord[] })[]): Promise<number[]> {
    return this.#askLeaders(batches, async (broker, led) => {
      const batchesByTopic = byTopic(led, ({ records }) => ({ records }));
      const { topics } = await broker.connectionPool.send(produceRequest(batchesByTopic, BROKER_TIMEOUT_MS));
      const answers = topics.map(({ topicName, partitions }) => ({ topic: topicName, partitions }));
      return led.map((batch) => Number(answerFor(answers, batch).baseOffset));
    });
  }

  /** The records from `offset` on: about `maxBytes`, and a whole batch at least. Nothing if it is out of range. */
  async fetch(partition: TopicPartition, offset: number, maxBytes: number): Promise<Fetched[] | undefined> {
    const topics = byTopic([partition], () => ({ fetchOffset: String(offset), maxBytes }));
    try {
      const [records = []] = await this.#askLeaders([partition], async (broker) => {
        const { responses } = await broker.fetch({ topics, maxWaitTime: 0, isolationLevel: READ_UNCOMMITTED });
        return [responses[0].partitions[0].messages as RawRecord[]];
      });
      return records
        .filter((record) => Number(record.offset) >= offset)
        .map((record) => ({
          offset: Number(record.offset),
          time: Number(record.timestamp),
          key: record.key,
          value: record.isControlRecord ? undefined : (record.value ?? Buffer.alloc(0)),
        }));
    } catch (error) {
      if (errorType(error) === "OFFSET_OUT_OF_RANGE") return undefined;
      throw error;
    }
  }

  /** For each partition, the first offset whose time is at or after `time`, or -1 if there is none. */
  offsetsAt(partitions: readonly TopicPartition[], time: number): Promise<number[]> {
    return this.#askLeaders(partitions, async (broker, led) => {
      const topics = byTopic(led, () => ({ timestamp: time }));
      const { responses } = await broker.listOffsets({ topics, isolationLevel: READ_UNCOMMITTED });
      return led.map((partition) => Number(answerFor(responses, partition).offset));
    });
  }

  async deleteBelow(partition: TopicPartition, offset: number): Promise<void> {
    const topics = byTopic([partition], () => ({ offset }));
    await this.#askLeaders([partition], async (broker) => [await broker.deleteRecords({ topics })]);
  }

  /** Commits for a group without joining it. */
  commit(groupId: string, offsets: readonly GroupOffset[]): Promise<void> {
    const topics = offsetsByTopic(offsets);
    return this.#askCoordinator(groupId, (broker) =>
      broker.offsetCommit({ groupId, groupGenerationId: NO_GENERATION, memberId: "", topics }),
    );
  }

  /** From now on Kafka refuses the transactions of every earlier claim on this id. */
  async claimProducer(transactionalId: string): Promise<Producer> {
    const request = { transactionalId, transactionTimeout: TRANSACTION_TIMEOUT_MS };
    const claim = await this.#askCoordinator(transactionalId, (broker) => broker.initProducerId(request), TRANSACTIONS);
    return { transactionalId, producerId: claim.producerId, producerEpoch: claim.producerEpoch };
  }

  /** Begins a transaction if none is open. */
  async commitInTransaction(producer: Producer, groupId: string, offsets: readonly GroupOffset[]): Promise<void> {
    const request = { ...producer, groupId, topics: offsetsByTopic(offsets) };
    await this.#askCoordinator(producer.transactionalId, (broker) => broker.addOffsetsToTxn(request), TRANSACTIONS);
    await this.#askCoordinator(groupId, (broker) => broker.txnOffsetCommit(request));
  }

  endTransaction(producer: Producer): Promise<void> {
    const request = { ...producer, transactionResult: true };
    return this.#askCoordinator(producer.transactionalId, (broker) => broker.endTxn(request), TRANSACTIONS);
  }

  /** If it exists. */
  deleteGroup(groupId: string): Promise<void> {
    return this.#askCoordinator(groupId, async (broker) => {
      const error = (await broker.deleteGroups([groupId])).results[0]?.error;
      if (error && errorType(error) !== "GROUP_ID_NOT_FOUND") throw error;
    });
  }

  async #request<T>(work: (cluster: Cluster) => Promise<T>): Promise<T> {
    if (!this.#cluster) throw new Error("not connected");
    return withDeadline(work(this.#cluster), CALL_DEADLINE);
  }

  /** One request to each leader, for the partitions that it leads. The answers are in the order of `partitions`. */
  #askLeaders<Item extends TopicPartition, Answer>(
    partitions: readonly Item[],
    ask: (broker: FullBroker, led: Item[]) => Promise<Answer[]>,
  ): Promise<Answer[]> {
    return this.#request(async (cluster) => {
      const leaders = partitions.map(
        ({ topic, index }) => cluster.findTopicPartitionMetadata(topic).find((p) => p.partitionId === index)?.leader,
      );
      const answers = new Map<Item, Answer>();
      const requests = [...new Set(leaders)].map(async (leader) => {
        const led = partitions.filter((_, n) => leaders[n] === leader);
        const given = await ask((await cluster.findBroker({ nodeId: String(leader) })) as FullBroker, led);
        for (const [n, item] of led.entries()) answers.set(item, given[n] as Answer);
      });
      await Promise.all(requests);
      return partitions.map((item) => answers.get(item) as Answer);
    });
  }

  #askCoordinator<T>(id: string, ask: (broker: FullBroker) => Promise<T>, coordinatorType = GROUPS): Promise<T> {
    return this.#request(async (cluster) => {
      await cluster.refreshMetadataIfNecessary();
      const request = { groupId: id, coordinatorType };
      return ask((await cluster.findGroupCoordinator(request)) as FullBroker);
    });
  }
}

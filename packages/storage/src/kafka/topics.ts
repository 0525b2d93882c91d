import { setTimeout as sleep } from "node:timers/promises";
import { MIB, quote, SECOND } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import { brokerName } from "../broker/names.ts";
import { BrokerRefused, checkInstallation, type DataLossRisk, refuseDataLoss } from "../broker/start-checks.ts";
import { EARLIEST, errorType, type KafkaClient, LATEST } from "./client.ts";

export const ROLES = ["direct", "topic", "dlq"] as const;

export type Role = (typeof ROLES)[number];

/** What the broker says of a hub's topics. */
export interface TopicFacts {
  readonly partitions: Record<Role, number>;
  /** Each of these is the lowest among the topics. */
  readonly maxBatchBytes: number;
  readonly replicas: number;
  readonly minInSync: number;
  readonly syncsEachWrite: boolean;
}

const NO_LIMIT = "9223372036854775807";
const CLUSTER_DEFAULT = -1;
const CREATION_WAIT_MS = 6 * SECOND;
const CREATION_POLL_MS = 20;
const STILL_CREATING = ["UNKNOWN_TOPIC_OR_PARTITION", "LEADER_NOT_AVAILABLE", "NOT_LEADER_FOR_PARTITION"];

/** Settings under which Kafka deletes what was confirmed: the safe value, and what any other does. */
const LOSSY: Record<string, [safe: string, effect: string]> = {
  "retention.ms": ["-1", "Kafka deletes old records whether they were read or not"],
  "retention.bytes": ["-1", "Kafka deletes records from a full partition whether they were read or not"],
  "cleanup.policy": ["delete", "Kafka keeps only the last record for each recipient"],
  "unclean.leader.election.enable": ["false", "a replica that lacks confirmed records may become the leader"],
};

/** Settings that the log cannot work without. The first value is the one that it sets. */
const REQUIRED: Record<string, string[]> = {
  // kafkajs reads no other codec, and could not get past what another producer had compressed with one.
  "compression.type": ["uncompressed", "gzip"],
  // The journal is searched by the hub's time.
  "message.timestamp.type": ["CreateTime"],
};

const TOPIC_SETTINGS = Object.entries({
  ...Object.fromEntries(Object.entries({ ...LOSSY, ...REQUIRED }).map(([name, [value]]) => [name, value as string])),
  "message.timestamp.before.max.ms": NO_LIMIT,
  "message.timestamp.after.max.ms": NO_LIMIT,
  "max.message.bytes": String(8 * MIB),
  // Kafka frees whole segments only.
  "segment.bytes": String(128 * MIB),
}).map(([name, value]) => ({ name, value }));

export function topicOf(hubId: string, role: Role | "installation"): string {
  return brokerName([hubId, `agent_bus_${role}`]);
}

/** A new topic reaches the brokers some time after the controller has confirmed it. */
async function onceCreated<T>(ask: () => Promise<T>): Promise<T> {
  for (const deadline = performance.now() + CREATION_WAIT_MS; ; await sleep(CREATION_POLL_MS)) {
    try {
      return await ask();
    } catch (error) {
      if (!STILL_CREATING.includes(errorType(error) ?? "") || performance.now() > deadline) throw error;
    }
  }
}

/** Looks before it creates, so that a user who may not create topics can use those that were made for it. */
async function createMissing(client: KafkaClient, widths: Map<string, number>): Promise<void> {
  for (const [topic, numPartitions] of widths) {
    await client.locate([topic]).catch(async (error) => {
      if (errorType(error) !== "UNKNOWN_TOPIC_OR_PARTITION") throw error;
      const replicationFactor = CLUSTER_DEFAULT;
      await client.createTopic({ topic, numPartitions, replicationFactor, configEntries: TOPIC_SETTINGS });
    });
  }
}

/** The first record of the installation topic names the owner, so of two hubs that start together only one wins. */
async function claim(client: KafkaClient, context: BrokerContext, broker: string): Promise<void> {
  const marker = { topic: topicOf(context.hubId, "installation"), index: 0 };
  const [[start = 0], [end]] = await onceCreated(async () => {
    await client.locate([marker.topic]);
    return Promise.all([client.offsetsAt([marker], EARLIEST), client.offsetsAt([marker], LATEST)]);
  });
  const mine = { key: Buffer.from(context.hubId), value: Buffer.from(context.installation), time: context.clock.now() };
  if (start === end) await client.produce([{ ...marker, records: [mine] }]);
  const [first] = (await client.fetch(marker, start, 1)) ?? [];
  if (!first) throw new Error(`${marker.topic} cannot be read yet`);
  checkInstallation(context, broker, String(first.value), `the topics ${brokerName([context.hubId])}.agent_bus_*`);
}

function risksOf(topic: string, settings: Map<string, string>): DataLossRisk[] {
  return Object.entries(LOSSY)
    .filter(([name, [safe]]) => (settings.get(name) ?? safe) !== safe)
    .map(([name, [safe, effect]]) => ({
      name,
      problem: `${topic} has ${name}=${settings.get(name)}, so ${effect}`,
      remedy: `set ${name}=${safe} on it`,
    }));
}

function checkRequired(broker: string, topic: string, settings: Map<string, string>): void {
  for (const [name, allowed] of Object.entries(REQUIRED)) {
    const value = settings.get(name);
    if (value === undefined || allowed.includes(value)) continue;
    throw new BrokerRefused(`${broker} has ${name}=${quote(value)} on ${topic}: set it to ${allowed.join(" or ")}`);
  }
}

/** Creates the topics that are missing, and checks that all are this installation's, safe, and ready for writes. */
export async function prepareTopics(
  client: KafkaClient,
  context: BrokerContext,
  broker: string,
  widths: Record<Role, number>,
): Promise<TopicFacts> {
  const { hubId } = context;
  const wanted = new Map(ROLES.map((role) => [topicOf(hubId, role), widths[role]]));
  const names = [...wanted.keys()];
  await createMissing(client, new Map([[topicOf(hubId, "installation"), 1], ...wanted]));
  const topics = await onceCreated(async () => {
    const located = await client.locate(names);
    const described = names.map(async (topic, n) => {
      const partitions = located[n] ?? [];
      const each = partitions.map(({ partitionId }) => ({ topic, index: partitionId }));
      await client.offsetsAt(each, LATEST);
      return { topic, partitions, settings: await client.settingsOf(topic) };
    });
    return Promise.all(described);
  });
  await claim(client, context, broker);

  const risks = topics.flatMap(({ topic, settings }) => risksOf(topic, settings));
  refuseDataLoss(context, broker, risks);
  for (const { topic, partitions, settings } of topics) {
    checkRequired(broker, topic, settings);
    const needed = Number(settings.get("min.insync.replicas") ?? 1);
    const short = partitions.find(({ isr, replicas }) => isr.length < Math.min(needed, replicas.length));
    if (short) throw new Error(`${topic} has ${short.isr.length} replicas in sync, and needs ${needed}`);
  }

  const numbers = (name: string, otherwise: number): number[] =>
    topics.map(({ settings }) => Number(settings.get(name) ?? otherwise));
  const [direct = 0, topic = 0, dlq = 0] = topics.map(({ partitions }) => partitions.length);
  return {
    partitions: { direct, topic, dlq },
    maxBatchBytes: Math.min(...numbers("max.message.bytes", MIB)),
    replicas: Math.min(...topics.flatMap(({ partitions }) => partitions.map(({ replicas }) => replicas.length))),
    minInSync: Math.min(...numbers("min.insync.replicas", 1)),
    syncsEachWrite: numbers("flush.messages", 0).every((count) => count === 1),
  };
}

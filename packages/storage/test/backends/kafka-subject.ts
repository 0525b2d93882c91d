import kafkajs, { type Admin, type Message } from "kafkajs";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { type KafkaBroker, type KafkaOptions, startKafka } from "../../../../test/brokers/index.ts";
import type { BusLog } from "../../src/index.ts";
import type { Subject } from "../conformance/fixture.ts";

export const range = (length: number) => Array.from({ length }, (_, index) => index);

export const eventually = <T>(check: () => T | Promise<T>, timeout = 30_000) =>
  vi.waitFor(check, { timeout, interval: 100 });

export const recovered = (log: Pick<BusLog, "outage">) => eventually(() => expect(log.outage).toBeUndefined(), 60_000);

/** A cluster for the tests of the enclosing block, and the ways in which another program would reach it. */
export function useKafka(options: KafkaOptions | (() => Promise<KafkaOptions>)) {
  let broker: KafkaBroker;
  beforeAll(async () => {
    broker = await startKafka(typeof options === "function" ? await options() : options);
  });
  afterAll(() => broker?.stop());

  const outsider = () => new kafkajs.Kafka({ brokers: broker.url.split(","), logLevel: kafkajs.logLevel.NOTHING });

  async function admin<T>(work: (admin: Admin) => Promise<T>) {
    const client = outsider().admin();
    await client.connect();
    return work(client).finally(() => client.disconnect());
  }

  async function produce(topic: string, messages: Message[], compression?: number) {
    const producer = outsider().producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
    await producer.connect();
    await producer.send({ topic, messages, compression }).finally(() => producer.disconnect());
  }

  const subject: Subject = {
    settings: () => ({ kafka: { bootstrap_servers: broker.url, partitions: 2 } }),
    writeGarbage: ({ hubId }, { tenant, kind, name }, value) =>
      produce(`${hubId}.agent_bus_${kind}`, [{ key: `${tenant}:${name}`, value }]),
    async killBroker() {
      await broker.kill();
      return () => broker.restart();
    },
  };

  /** The committed offsets of a group, by topic. */
  const committed = (groupId: string) =>
    admin(async (client) => {
      const topics = await client.fetchOffsets({ groupId });
      return Object.fromEntries(topics.map(({ topic, partitions }) => [topic, Number(partitions[0]?.offset)]));
    });

  return { broker: () => broker, subject, admin, produce, committed };
}

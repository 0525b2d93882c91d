import kafkajs from "kafkajs";
import { startKafka } from "../../test/brokers/index.ts";
import type { System } from "../system.ts";
import { clientVersion } from "./client-version.ts";

/** One partition, `acks: all`, a consumer group per reader. kafkajs has no linger, so a tick's sends share a request. */
export const kafka: System = {
  name: "kafka",
  needs: ["kafka"],
  async start() {
    const broker = await startKafka({ benchmark: true });
    const client = new kafkajs.Kafka({ brokers: broker.url.split(","), logLevel: kafkajs.logLevel.NOTHING });
    const admin = client.admin();
    const open: { disconnect(): Promise<void> }[] = [admin];
    await admin.connect();

    return {
      version: `Kafka 4, one node; ${clientVersion("kafkajs")}`,
      async openReader({ name: topic }, { name, onMessage }) {
        await admin.createTopics({ topics: [{ topic, numPartitions: 1 }], waitForLeaders: false });
        const consumer = client.consumer({ groupId: name, maxWaitTimeInMs: 500 });
        open.push(consumer);
        await consumer.connect();
        await consumer.subscribe({ topic, fromBeginning: true });
        let acknowledged: Promise<unknown> = Promise.resolve();
        await consumer.run({
          autoCommit: false,
          async eachBatch({ batch }) {
            for (const { value } of batch.messages) onMessage(JSON.parse(String(value)));
            const offset = String(BigInt(batch.lastOffset()) + 1n);
            acknowledged = consumer.commitOffsets([{ topic, partition: 0, offset }]);
            await acknowledged;
          },
        });
        return { acknowledged: () => acknowledged };
      },
      async openSender({ name: topic }) {
        const producer = client.producer({ createPartitioner: () => () => 0 });
        open.push(producer);
        await producer.connect();
        let tick: { messages: { value: string }[]; sent: Promise<unknown> } | undefined;
        return {
          send(payload) {
            if (!tick) {
              const messages: { value: string }[] = [];
              const sent = new Promise((resolve) => process.nextTick(resolve)).then(() => {
                tick = undefined;
                return producer.send({ topic, acks: -1, messages });
              });
              tick = { messages, sent };
            }
            tick.messages.push({ value: JSON.stringify(payload) });
            return tick.sent;
          },
        };
      },
      async stop() {
        await Promise.all(open.map((connection) => connection.disconnect()));
        await broker.stop();
      },
    };
  },
};

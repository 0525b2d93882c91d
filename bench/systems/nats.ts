import { AckPolicy, type JsMsg, jetstream, jetstreamManager, StorageType } from "@nats-io/jetstream";
import { connect, type NatsConnection } from "@nats-io/transport-node";
import { startNats } from "../../test/brokers/index.ts";
import type { System } from "../system.ts";
import { clientVersion } from "./client-version.ts";
import { CumulativeAck } from "./cumulative-ack.ts";

const STREAM = "bench";

/** A file stream with durable pull consumers. As shipped, JetStream confirms before it syncs. */
export const nats: System = {
  name: "nats",
  needs: ["nats"],
  async start() {
    // The default buffer refuses sends when a full window of large payloads is in flight.
    const broker = await startNats({ benchmark: true, config: { jetstream: "{ max_buffered_size: 1GB }" } });
    const connections: NatsConnection[] = [];
    const dial = async (): Promise<NatsConnection> => {
      // Otherwise every publish captures a stack trace.
      const connection = await connect({ servers: broker.url, noAsyncTraces: true });
      connections.push(connection);
      return connection;
    };
    const admin = await dial();
    const manager = await jetstreamManager(admin);
    await manager.streams.add({ name: STREAM, subjects: [`${STREAM}.*`], storage: StorageType.File });

    return {
      version: `NATS JetStream ${admin.info?.version}, file storage, no sync; ${clientVersion("@nats-io/jetstream")}`,
      async openReader(_route, { name, window, onMessage }) {
        await manager.consumers.add(STREAM, { durable_name: name, ack_policy: AckPolicy.All, max_ack_pending: -1 });
        const connection = await dial();
        const consumer = await jetstream(connection).consumers.get(STREAM, name);
        const acks = new CumulativeAck<JsMsg>((message) => message.ack());
        await consumer.consume({
          max_messages: window,
          callback(message) {
            onMessage(message.json());
            acks.add(message);
          },
        });
        return {
          acknowledged() {
            acks.flush();
            return connection.flush();
          },
        };
      },
      async openSender(route) {
        const client = jetstream(await dial(), { timeout: 60_000 });
        const subject = `${STREAM}.${route.name}`;
        return { send: (payload) => client.publish(subject, Buffer.from(JSON.stringify(payload))) };
      },
      async stop() {
        await Promise.all(connections.map((connection) => connection.close()));
        await broker.stop();
      },
    };
  },
};

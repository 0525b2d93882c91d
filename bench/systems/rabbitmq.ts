import { type ChannelModel, connect, type Message } from "amqplib";
import { startRabbitMq } from "../../test/brokers/index.ts";
import type { System } from "../system.ts";
import { clientVersion } from "./client-version.ts";
import { CumulativeAck } from "./cumulative-ack.ts";

/** A quorum queue for each reader, with publisher confirms, which follow a sync. */
export const rabbitmq: System = {
  name: "rabbitmq",
  needs: ["rabbitmq"],
  async start() {
    const broker = await startRabbitMq({ benchmark: true });
    const connections: ChannelModel[] = [];
    const dial = async (): Promise<ChannelModel> => {
      const connection = await connect(broker.url, { noDelay: true });
      connections.push(connection);
      return connection;
    };
    const { version } = (await dial()).connection.serverProperties;

    return {
      version: `RabbitMQ ${version}, quorum queues; ${clientVersion("amqplib")}`,
      async openReader(route, { name, window, onMessage }) {
        const channel = await (await dial()).createChannel();
        await channel.assertQueue(name, { durable: true, arguments: { "x-queue-type": "quorum" } });
        if (route.kind === "topic") {
          await channel.assertExchange(route.name, "fanout");
          await channel.bindQueue(name, route.name, "");
        }
        await channel.prefetch(window);
        const acks = new CumulativeAck<Message>((message) => channel.ack(message, true));
        await channel.consume(name, (message) => {
          if (!message) throw new Error(`RabbitMQ cancelled the consumer of ${name}.`);
          onMessage(JSON.parse(message.content.toString()));
          acks.add(message);
        });
        return {
          acknowledged() {
            acks.flush();
            // An acknowledgement has no reply, but a channel handles its commands in order.
            return channel.checkQueue(name);
          },
        };
      },
      async openSender(route) {
        const channel = await (await dial()).createConfirmChannel();
        const exchange = route.kind === "topic" ? route.name : "";
        return {
          send: (payload) =>
            new Promise<void>((resolve, reject) => {
              const body = Buffer.from(JSON.stringify(payload));
              channel.publish(exchange, route.name, body, { persistent: true }, (error) =>
                error ? reject(error) : resolve(),
              );
            }),
        };
      },
      async stop() {
        await Promise.all(connections.map((connection) => connection.close()));
        await broker.stop();
      },
    };
  },
};

import { afterAll, beforeAll } from "vitest";
import { rabbitSubject } from "../../packages/storage/test/backends/rabbitmq-subject.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { type RabbitMqBroker, startRabbitMq } from "../brokers/index.ts";
import type { BrokerUnderTest } from "../faults/on-broker.ts";
import { brokerSuite } from "./broker-suite.ts";

describeWith("rabbitmq", "a hub on RabbitMQ", () => {
  let broker: RabbitMqBroker;
  beforeAll(async () => {
    broker = await startRabbitMq({ proxied: true });
  });
  afterAll(() => broker?.stop());

  const { writeGarbage } = rabbitSubject(() => broker);
  brokerSuite({ broker: () => broker, writeGarbage: writeGarbage as BrokerUnderTest["writeGarbage"] });
});

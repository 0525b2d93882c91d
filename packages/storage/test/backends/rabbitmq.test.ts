import { afterAll, beforeAll, describe } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { type RabbitMqBroker, startRabbitMq } from "../../../../test/brokers/index.ts";
import { conformanceSuite } from "../conformance/index.ts";
import { mailboxTests } from "../conformance/mailboxes.ts";
import { lossTests } from "./rabbitmq-losses.ts";
import { rabbitSubject } from "./rabbitmq-subject.ts";

describeWith("rabbitmq", "RabbitMQ", () => {
  let broker: RabbitMqBroker;
  beforeAll(async () => {
    broker = await startRabbitMq({ proxied: true });
  });
  afterAll(() => broker?.stop());

  conformanceSuite(rabbitSubject(() => broker));
  describe("faults", () => lossTests(() => broker));
  describe("classic queues", () => mailboxTests(rabbitSubject(() => broker, { queue_type: "classic" })));
});

import { afterAll, beforeAll, describe } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { type RabbitMqBroker, startRabbitMq } from "../../../../test/brokers/index.ts";
import { conformanceSuite } from "../conformance/index.ts";
import { mailboxTests } from "../conformance/mailboxes.ts";
import { rabbitSubject } from "./rabbitmq-subject.ts";

describeWith("rabbitmq", "RabbitMQ", () => {
  let broker: RabbitMqBroker;
  beforeAll(async () => {
    broker = await startRabbitMq();
  });
  afterAll(() => broker?.stop());

  conformanceSuite(rabbitSubject(() => broker));
  describe("classic queues", () => mailboxTests(rabbitSubject(() => broker, { queue_type: "classic" })));
});

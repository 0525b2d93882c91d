import { useKafka } from "../../packages/storage/test/backends/kafka-subject.ts";
import { describeWith } from "../brokers/describe-with.ts";
import type { BrokerUnderTest } from "../faults/on-broker.ts";
import { brokerSuite } from "./broker-suite.ts";

describeWith("kafka", "a hub on Kafka", () => {
  const { broker, subject } = useKafka({ proxied: true });
  brokerSuite({ broker, writeGarbage: subject.writeGarbage as BrokerUnderTest["writeGarbage"] });
});

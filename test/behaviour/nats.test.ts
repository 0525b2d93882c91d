import { useNats } from "../../packages/storage/test/backends/nats-subject.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { brokerSuite } from "./broker-suite.ts";

describeWith("nats", "a hub on NATS", () => {
  const { broker, write } = useNats();
  brokerSuite({ broker, writeGarbage: ({ hubId }, { key }, text) => write(hubId, text, key) });
});

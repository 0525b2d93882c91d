import { useRedis } from "../../packages/storage/test/backends/redis-subject.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { brokerSuite } from "./broker-suite.ts";

describeWith("redis", "a hub on Redis", () => {
  const { broker, write } = useRedis();
  brokerSuite({ broker, writeGarbage: ({ hubId }, { key }, text) => write(hubId, text, key) });
});

import { afterAll, beforeAll } from "vitest";
import { behaviourSuite } from "../behaviour/suite.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { type Broker, type BrokerName, startBroker, startRedis } from "../brokers/index.ts";
import { siteEnv, startTestSite } from "./test-site.ts";

type Tests = (broker: () => Broker, redis: () => Broker) => void;

/** Tests of a site that share one broker and one Redis, because some take seconds to start. */
export function describeSiteOn(name: BrokerName, tests: Tests) {
  describeWith([name, "redis", "nginx"], `three replicas on ${name} behind nginx`, () => {
    let [broker, redis]: Broker[] = [];
    beforeAll(async () => {
      [broker, redis] = await Promise.all([startBroker(name), startRedis()]);
    });
    afterAll(() => Promise.all([broker?.stop(), redis?.stop()]));
    tests(
      () => broker as Broker,
      () => redis as Broker,
    );
  });
}

/** The hub's behaviour suite, unchanged. */
export const behaviourTests: Tests = (broker, redis) =>
  behaviourSuite((options) => startTestSite(siteEnv(broker(), redis()), options), { modelRuns: 1 });

import { afterAll, beforeAll } from "vitest";
import { behaviourSuite } from "../behaviour/suite.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { type Broker, type BrokerName, startBroker } from "../brokers/index.ts";
import { siteEnv, startTestSite, useRedis } from "./test-site.ts";

/** The hub's behaviour, unchanged, through nginx in front of three replicas. `more` shares the servers. */
export function siteSuiteOn(name: BrokerName, more?: (broker: () => Broker, redis: () => Broker) => void) {
  describeWith([name, "redis", "nginx"], `three replicas on ${name} behind nginx`, () => {
    const redis = useRedis();
    let broker: Broker;
    beforeAll(async () => {
      broker = await startBroker(name);
    });
    afterAll(() => broker?.stop());

    behaviourSuite((options) => startTestSite(siteEnv(broker, redis()), options), { modelRuns: 1 });
    more?.(() => broker, redis);
  });
}

import { describe } from "vitest";
import { type BrokerUnderTest, brokerFaultTests, brokerOutageTests } from "../faults/on-broker.ts";
import { startTestHub } from "../support/test-hub.ts";
import { behaviourSuite } from "./suite.ts";

/** The hub's behaviour and its faults on one broker, which they share because some take seconds to start. */
export function brokerSuite(subject: BrokerUnderTest) {
  describe("an outage", () => brokerOutageTests(subject));
  behaviourSuite((options) => startTestHub({ ...options, env: { ...options?.env, ...subject.broker().env } }), {
    modelRuns: 1,
  });
  describe("faults", () => brokerFaultTests(subject));
}

import { BROKER_NAMES } from "../brokers/index.ts";
import { faultTests } from "./faults.ts";
import { lapsedHolderTests } from "./lapsed.ts";
import { behaviourTests, describeSiteOn } from "./on-broker.ts";

for (const name of BROKER_NAMES) {
  describeSiteOn(name, (broker, redis) => {
    // `npm test` runs these on the other brokers.
    if (name === "nats" || name === "redis") behaviourTests(broker, redis);
    if (name === "nats") lapsedHolderTests(broker, redis);
    faultTests(broker, redis);
  });
}

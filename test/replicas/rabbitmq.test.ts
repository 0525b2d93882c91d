import { faultTests } from "./faults.ts";
import { behaviourTests, describeSiteOn } from "./on-broker.ts";

describeSiteOn("rabbitmq", (broker, redis) => {
  behaviourTests(broker, redis);
  faultTests(broker, redis, ["the holder is paused past its lease, and resumed"]);
});

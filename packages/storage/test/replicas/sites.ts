import { randomTag } from "@agentbus/protocol";
import { onTestFinished } from "vitest";
import { ManualClock } from "../../../../test/support/manual-clock.ts";
import { tempFolder } from "../../../../test/support/temp-folder.ts";
import { joinSite, type SiteOptions, storageSettings } from "../../src/index.ts";
import { eventually } from "../backends/kafka-subject.ts";
import { asReplica } from "../conformance/fixture.ts";

/** Makes the replicas of one new hub. `log` only has to name a broker, unless a test opens it. */
export function newSite(state: object & { url: string }, more: object = {}) {
  const settings = storageSettings.parse({ state, redis: { url: state.url }, ...more });
  const shared = asReplica({
    home: tempFolder(),
    hubId: `t${randomTag()}`,
    settings,
    clock: new ManualClock(),
    warn: () => {},
  });
  async function replica(own: Partial<SiteOptions> = {}) {
    const site = await joinSite({ ...shared, ...own });
    onTestFinished(() => site.close());
    const contend = () => site.contend("redis");
    const take = () =>
      eventually(async () => (await contend()).lease ?? Promise.reject(new Error("the lease is taken")));
    return { contend, take };
  }
  return { ...shared, replica, hold: async (own?: Partial<SiteOptions>) => (await replica(own)).take() };
}

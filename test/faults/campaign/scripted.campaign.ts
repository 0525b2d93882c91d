// The scripted faults that `npm test` has time for on the embedded backend alone, here on brokers and on replicas.
import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { randomTag } from "@agentbus/protocol";
import { beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { payloads, range } from "../../behaviour/steps.ts";
import { describeWith } from "../../brokers/describe-with.ts";
import { BROKER_NAMES, type Broker, startBroker } from "../../brokers/index.ts";
import { describeSiteOn } from "../../replicas/on-broker.ts";
import { startProcessSite } from "../../replicas/process-site.ts";
import { siteEnv, startTestSite } from "../../replicas/test-site.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { startTestHub } from "../../support/test-hub.ts";
import { clockTests } from "../clock.ts";
import { type RunningHub, runHub, SMALL_HEAP, withSteps } from "../hub-steps.ts";
import { pressureTests } from "../pressure.ts";

const { targets } = inject("campaign");

function homeLossTests(env: () => Record<string, string>) {
  /** Reads five messages, has `lose` change the stopped hub's home, and sends five more under the same keys. */
  async function hidesNothing(hub: RunningHub, lose: () => unknown) {
    const [alice, bob] = [
      hub.client({ agent: "alice", retryMs: 30_000 }),
      hub.client({ agent: "bob", retryMs: 30_000 }),
    ];
    const sendFive = (age: string) =>
      Promise.all(range(5).map((n) => alice.send({ to: "bob", payload: age + n, idempotency_key: `k${n}` })));
    await sendFive("old");
    const { cursor } = await bob.receive();
    await hub.kill();
    await lose();
    await hub.restart();
    await sendFive("new");
    // The broker still has the old ones, which may come again.
    const fresh = payloads(await bob.receive({ since: cursor })).filter((text) => !String(text).startsWith("old"));
    expect(fresh).toEqual(range(5).map((n) => `new${n}`));
  }

  test("after the home is restored from a backup, a later cursor and later keys hide no new message", async () => {
    const [hub, backup] = [await runHub({ env: env() }), tempFolder()];
    await hub.kill();
    cpSync(hub.home, backup, { recursive: true });
    await hub.restart();
    await hidesNothing(hub, () => cpSync(backup, hub.home, { recursive: true }));
  });

  test("a wiped home is kept from the old mail, and under a new id an old cursor and old keys hide nothing", async () => {
    const own = env();
    const hub = await runHub({ env: own });
    await hidesNothing(hub, async () => {
      for (const file of ["hub.db", "hub.db-wal"]) rmSync(join(hub.home, file));
      await expect(hub.restart()).rejects.toThrow(/another installation/);
      Object.assign(own, env());
    });
  });
}

for (const name of BROKER_NAMES.filter((each) => targets.includes(each))) {
  describeWith(name, `one hub on ${name}`, () => {
    let broker: Broker;
    beforeAll(async () => {
      broker = await startBroker(name);
      return () => broker.stop();
    });
    const env = () => ({ ...broker.env, AGENT_BUS_HUB_ID: `t${randomTag()}` });
    homeLossTests(env);
    describe("under a clock that jumps", () => clockTests(() => startTestHub({ env: env() })));
    pressureTests(async () => [await runHub({ ...SMALL_HEAP, env: env() })]);
  });
}

for (const name of BROKER_NAMES.filter((each) => targets.includes(`replicas-${each}`))) {
  describeSiteOn(name, (broker, redis) => {
    describe("under a clock that jumps", () => clockTests(() => startTestSite(siteEnv(broker(), redis()))));
    pressureTests(async () => {
      const site = await startProcessSite(broker(), redis(), { ...SMALL_HEAP, count: 2 });
      onTestFinished(() => site.stop());
      const [holder, follower] = site.replicas.map(withSteps) as [RunningHub, RunningHub];
      return [follower, holder];
    });
  });
}

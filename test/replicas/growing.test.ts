import { execFile } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { createClient } from "@agentbus/client";
import { expect, onTestFinished, test } from "vitest";
import { useRedis } from "../../packages/storage/test/backends/redis-subject.ts";
import { drain, eventually, payloads, range, sendAll } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { AGENTBUS, cleanEnvironment, HubProcess } from "../support/hub-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub } from "../support/test-hub.ts";
import { siteEnv, startTestSite } from "./test-site.ts";

describeWith(["redis", "nginx"], "growing", () => {
  const { broker: redis } = useRedis();

  test("one command makes a lone hub a site, where its mail, cursors, subscriptions and tokens go on", async () => {
    const hub = await startTestHub({ realTime: true });
    const token = await hub.token("bob");
    const bob = hub.client({ token });
    await bob.subscribe({ topic: "news" });
    await sendAll(hub.owner, { to: "bob" }, range(3));
    const { cursor } = await bob.receive({ limit: 1 });
    await hub.stop();

    const env = { ...siteEnv(redis(), redis()), AGENT_BUS_HUB_ID: hub.engine.hubId };
    const args = [AGENTBUS, "migrate", "--state", "redis", "--to", "redis", "--home", hub.home];
    const { stdout } = await promisify(execFile)(process.execPath, args, { env: cleanEnvironment(env) });
    expect(stdout).toMatch(/Moved 3 unread messages.*rows of state to redis/s);
    const second = tempFolder();
    cpSync(join(hub.home, "hub.key"), join(second, "hub.key"));
    let url = "";
    for (const home of [hub.home, second]) {
      const replica = await HubProcess.start({ home, env });
      onTestFinished(async () => void (await replica.kill()));
      url = replica.url;
    }
    const [atFollower, owner] = [createClient({ url, token, env: {} }), hub.client({ url })];
    onTestFinished(() => atFollower.close());
    await owner.send({ topic: "news", payload: "new" });
    expect(payloads(await atFollower.receive({ since: cursor }))).toEqual([1, 2, "new"]);
  });

  test("two sites link through their load balancers, and the link outlives each holder", async () => {
    const start = () => startTestSite(siteEnv(redis(), redis()), { realTime: true });
    const [berlin, paris] = [await start(), await start()];
    for (const [site, { url, engine }] of [
      [berlin, paris],
      [paris, berlin],
    ] as const) {
      await site.owner.call("register_hub", { id: engine.hubId, key: [engine.linkKeys.current], url });
    }
    const [ann, bob] = [await berlin.agent("ann"), await paris.agent("bob")];
    const to = `bob@${paris.engine.hubId}`;
    for (const [payload, site] of [berlin, paris].entries()) {
      await site.holder().stop();
      await ann.send({ to, payload, scope: "commons" });
      await eventually(async () => expect(await drain(bob)).toEqual([payload]));
    }
  });
});

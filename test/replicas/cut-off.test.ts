import { expect, onTestFinished, test } from "vitest";
import { useRedis } from "../../packages/storage/test/backends/redis-subject.ts";
import { drain, eventually, reached } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { FaultProxy } from "../support/fault-proxy.ts";
import { siteEnv, startTestSite } from "./test-site.ts";

describeWith(["redis", "nginx"], "a holder that is cut off from the broker", () => {
  const { broker: redis } = useRedis();

  test("hands the lease to a replica that is not, and then serves through that one", async () => {
    const way = await FaultProxy.start(redis().port);
    onTestFinished(() => way.stop());
    const env = { ...siteEnv(redis(), redis()), AGENT_BUS_REDIS_URL: `redis://127.0.0.1:${way.port}` };
    const site = await startTestSite(env, { config: { replicas: { lease: "3s" } } });
    const holder = site.holder();
    const { running } = holder.engine;
    await site.owner.send({ to: "bob", payload: 1 });
    const followers = site.followers();
    for (const follower of followers) await follower.stop();
    await way.stop();
    await eventually(() => expect(running?.context.storage.log.outage).toBeDefined());
    await reached(site.client({ url: holder.url }));

    const joined = await site.join(({ redis: settings }) => ({
      port: 0,
      home: followers[0]?.engine.config.home,
      redis: { ...settings, url: redis().url },
    }));
    await eventually(() => expect(joined.engine.running).toBeDefined());
    const viaFormer = site.client({ url: holder.url, retryMs: 30_000 });
    await viaFormer.send({ to: "bob", payload: 2 });
    expect(await drain(viaFormer.as("bob"))).toEqual([1, 2]);
  });
});

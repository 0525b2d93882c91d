import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { ownIdentity, restoreHome } from "@agentbus/hub";
import { expect, it } from "vitest";
import { useRedis } from "../../packages/storage/test/backends/redis-subject.ts";
import { eventually } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { siteEnv, startTestSite } from "../replicas/test-site.ts";
import { COMMONS, linkStatus, startHubs, take } from "./mesh.ts";

it("a restored hub has its registered peers, and signs with the key that it had rotated to", async () => {
  const [berlin, paris] = await startHubs("berlin", "paris");
  const { linkKeys, config } = berlin.engine;
  linkKeys.rotate(0);
  paris.setPeer("berlin", { key: linkKeys.current });
  await berlin.owner.call("register_hub", { id: "paris", url: paris.url, key: paris.key });
  const { file } = await berlin.owner.call("backup", {});
  await berlin.restart(async () => {
    ownIdentity(config).keys.rotate(0);
    await restoreHome(file, berlin.home, { replace: true });
  });
  expect(berlin.engine.linkKeys.current).toBe(linkKeys.current);
  await (await berlin.agent("alice")).send({ to: "bob@paris", payload: "back", ...COMMONS });
  expect(await take(await paris.agent("bob"))).toMatchObject([{ payload: "back" }]);
});

describeWith(["redis", "nginx"], "a replica that takes over", () => {
  const { broker: redis } = useRedis();

  it("has the peers that its file names now, and signs with a rotated key that was copied to it", async () => {
    const [paris] = await startHubs("paris");
    const config = { hub_id: "berlin", peers: [{ id: "former", key: paris.key }] };
    const site = await startTestSite(siteEnv(redis(), redis()), { realTime: true, config });
    const { linkKeys } = site.holder().engine;
    linkKeys.rotate(0);
    for (const { engine } of site.followers()) {
      copyFileSync(linkKeys.file, join(engine.config.home, "link-keys.json"));
      await eventually(() => expect(engine.linkKeys.current).toBe(linkKeys.current));
    }
    paris.setPeer("berlin", { key: linkKeys.current });
    site.writeConfig({ ...config, peers: [{ id: "paris", url: paris.url, key: paris.key }] });
    await site.holder().stop();

    const owner = site.client({ retryMs: 30_000 });
    expect((await owner.call("list_hubs", {})).hubs.map(({ id }) => id)).toEqual(["paris"]);
    await eventually(async () => expect(await linkStatus({ owner }, "paris")).toMatchObject({ state: "up" }));
  });
});

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { programPath, ServerProcess, startRedis } from "../../../../test/brokers/index.ts";
import { freePort } from "../../../../test/support/free-port.ts";
import { tempFolder } from "../../../../test/support/temp-folder.ts";
import { reachesBroker, storageSettings } from "../../src/index.ts";
import { eventually } from "../backends/kafka-subject.ts";
import { newSite } from "./sites.ts";

async function startOwnRedis(config = "") {
  const redis = await startRedis({ config: `repl-diskless-sync-delay 0\n${config}` });
  onTestFinished(() => redis.stop());
  return redis;
}

/** Resolves once it knows both of the primary's replicas. */
async function startSentinel(primaryPort: number) {
  const [port, file] = [await freePort(), join(tempFolder(), "sentinel.conf")];
  const watch = [
    `monitor Main 127.0.0.1 ${primaryPort} 1`,
    "down-after-milliseconds Main 1000",
    "failover-timeout Main 5000",
  ];
  writeFileSync(
    file,
    ["bind 127.0.0.1", `port ${port}`, "requirepass s3cret", ...watch.map((line) => `sentinel ${line}`)].join("\n"),
  );
  const command = { program: programPath("redis", "bin/redis-server"), args: [file, "--sentinel"] };
  const sentinel = await ServerProcess.start(command, /\+slave[\s\S]*\+slave/);
  onTestFinished(() => sentinel.kill());
  return `redis://:s3cret@127.0.0.1:${port}`;
}

describeWith("redis", "a state store behind Sentinel", () => {
  test("it follows a failover, with every write that was confirmed, and the new primary counts as reached", async () => {
    const primary = await startOwnRedis();
    const follow = `replicaof 127.0.0.1 ${primary.port}`;
    for (const copy of await Promise.all([startOwnRedis(follow), startOwnRedis(follow)])) {
      await eventually(() => expect(copy.log()).toMatch(/Finished with success/));
    }
    const sentinels = `redis://127.0.0.1:${await freePort()}, ${await startSentinel(primary.port)}`;
    const replica = await newSite({ url: "redis://Main", sentinels }).replica();
    const first = await replica.take();
    await first.state.write([{ key: "kept", value: "1" }]);
    await primary.kill();
    await expect(first.confirm()).rejects.toMatchObject({ code: "unavailable" });
    expect(await (await replica.take()).state.get(["kept"])).toEqual(["1"]);

    const reaches = (url: string) => reachesBroker(storageSettings.parse({ redis: { url, sentinels } }));
    expect([await reaches("redis://Main"), await reaches("redis://other")]).toEqual([true, false]);

    const misnamed = await newSite({ url: "redis://other", sentinels }).replica();
    await expect(misnamed.contend()).rejects.toThrow('watches no primary named "other"');
  });

  test("a primary that is cut off from its replicas grants no lease", async () => {
    const replica = await newSite({ url: (await startOwnRedis()).url, copies: 1 }).replica();
    await expect(replica.contend()).rejects.toThrow("0 of its replicas confirm writes, and state.copies is 1");
  });
});

import { randomTag } from "@agentbus/protocol";
import kafkajs from "kafkajs";
import { expect, onTestFinished, test } from "vitest";
import { KafkaClient } from "../../packages/storage/src/kafka/client.ts";
import { committerFor } from "../../packages/storage/src/kafka/committer.ts";
import { endpointOf } from "../../packages/storage/src/kafka/endpoint.ts";
import { drain, eventually, range, sendAll } from "../behaviour/steps.ts";
import { faultTests } from "./faults.ts";
import { lapsedHolderTests } from "./lapsed.ts";
import { behaviourTests, describeSiteOn } from "./on-broker.ts";
import { siteEnv, startTestSite } from "./test-site.ts";

describeSiteOn("kafka", (broker, redis) => {
  behaviourTests(broker, redis);
  lapsedHolderTests(broker, redis);
  faultTests(broker, redis, ["each replica is restarted in turn, unseen by the SDK"]);

  async function offsetsOf(groupId: string) {
    const admin = new kafkajs.Kafka({ brokers: [broker().url], logLevel: kafkajs.logLevel.NOTHING }).admin();
    await admin.connect();
    const topics = await admin.fetchOffsets({ groupId }).finally(() => admin.disconnect());
    return topics.flatMap(({ partitions }) => partitions.map(({ offset }) => Number(offset)));
  }

  test("a subscriber's group follows its acknowledgements from one holder to the next", async () => {
    const site = await startTestSite(siteEnv(broker(), redis()));
    for (const offset of [3, 6]) {
      await sendAll(site.owner, { to: "bob" }, range(3));
      await drain(site.owner.as("bob"));
      await eventually(async () => expect(await offsetsOf(`${site.engine.hubId}.agent.default.bob`)).toEqual([offset]));
      await site.restart();
    }
  });

  test("Kafka itself refuses the offsets of a holder that was paused after it had checked its lease", async () => {
    const hubId = `t${randomTag()}`;
    let leaseIsWith = "former";
    async function holder(name: string) {
      const client = new KafkaClient(endpointOf({ bootstrap_servers: broker().url, partitions: 1 }, hubId));
      onTestFinished(() => client.disconnect());
      await client.connect();
      await client.createTopic({ topic: hubId, numPartitions: 1 });
      const confirm = async () => expect(leaseIsWith, "the lease").toBe(name);
      const committer = committerFor(client, { hubId, fence: { ms: 5000, held: true, confirm } });
      const commit = (offset: number) => committer.commit(hubId, [{ topic: hubId, index: 0, offset, metadata: "" }]);
      // As the log does, it tries again while Kafka is still ending an earlier transaction.
      const insist = (offset: number) =>
        eventually(() =>
          commit(offset).catch((error) => {
            committer.reset();
            throw error;
          }),
        );
      return { committer, commit, insist };
    }
    const [former, successor] = [await holder("former"), await holder("successor")];
    await former.insist(5);
    leaseIsWith = "successor";
    await successor.insist(9);
    await successor.committer.finish();

    await expect(former.committer.finish()).rejects.toMatchObject({ type: "INVALID_PRODUCER_EPOCH" });
    await expect(former.commit(6)).rejects.toMatchObject({ type: "INVALID_PRODUCER_EPOCH" });
    former.committer.reset();
    await expect(former.commit(6)).rejects.toThrow("the lease");
    await eventually(async () => expect(await offsetsOf(hubId)).toEqual([9]));
  });
});

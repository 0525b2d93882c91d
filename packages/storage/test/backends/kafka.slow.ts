import { readdirSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { BusLogUnavailable } from "../../src/index.ts";
import { ALL, contentOf, direct, openFixture, topic } from "../conformance/fixture.ts";
import { eventually, range, recovered, useKafka } from "./kafka-subject.ts";

const bob = direct("bob");

describeWith("kafka", "Kafka on three nodes", () => {
  const { broker, subject, admin } = useKafka({ nodes: 3 });

  test("nothing confirmed is lost, repeated or reordered when a partition's leader is killed under load", async () => {
    const fixture = await openFixture(subject);
    const { log, hubId, append } = fixture;
    const partitionsOf = async (role: string) => {
      const { topics } = await admin((client) => client.fetchTopicMetadata({ topics: [`${hubId}.agent_bus_${role}`] }));
      return topics[0]?.partitions ?? [];
    };
    expect((await partitionsOf("topic")).map(({ replicas }) => replicas.length)).toEqual([3, 3]);
    expect(log.durability.failover).toBe(true);

    // Each sender numbers its sends, and a number is used once whether or not the send is confirmed.
    const boxes = [bob, direct("ann"), direct("cy"), topic("dee")];
    const senders = range(32).map((id) => ({ id, box: boxes[id % 4] ?? bob, confirmed: [] as number[] }));
    const total = () => senders.reduce((sum, { confirmed }) => sum + confirmed.length, 0);
    let [running, failures] = [true, 0];
    const load = Promise.all(
      senders.map(async ({ id, box, confirmed }) => {
        for (let n = 0; running; n++) {
          try {
            await append([box], { id, n });
            confirmed.push(n);
          } catch (error) {
            expect(error).toBeInstanceOf(BusLogUnavailable);
            failures++;
            await recovered(log);
          }
        }
      }),
    );
    const progress = (goal = total() + 2000) => eventually(() => expect(total()).toBeGreaterThan(goal), 90_000);

    try {
      for (const role of ["topic", "direct"]) {
        await progress();
        const offsets = await admin((client) => client.fetchTopicOffsets(`${hubId}.agent_bus_${role}`));
        const busy = offsets.find(({ high }) => high !== "0")?.partition;
        const { leader = -1 } = (await partitionsOf(role)).find(({ partitionId }) => partitionId === busy) ?? {};
        const [node, failuresBefore] = [broker().nodes[leader], failures];
        await node?.kill();
        await progress();
        expect(failures).toBeGreaterThan(failuresBefore);
        await node?.restart();
        await eventually(async () => {
          const all = [...(await partitionsOf("direct")), ...(await partitionsOf("topic"))];
          expect(all.map(({ isr }) => isr.length)).toEqual([3, 3, 3, 3]);
        }, 90_000);
      }
    } finally {
      running = false;
      await load;
    }

    // A new start has nothing in memory, so every record comes from the brokers.
    await fixture.reopen();
    for (const box of boxes) {
      const found = (await fixture.log.read(box, { ...ALL, limit: Number.MAX_SAFE_INTEGER })).map(contentOf);
      expect(found.filter((value) => typeof value === "string")).toEqual([]);
      for (const { id, confirmed } of senders.filter((sender) => sender.box === box)) {
        const numbers = found.filter((value) => value.id === id).map(({ n }) => n);
        const stored = new Set(numbers);
        expect(confirmed.filter((n) => !stored.has(n))).toEqual([]);
        expect(numbers).toEqual([...stored].sort((a, b) => a - b));
      }
    }
  });
});

describeWith("kafka", "Kafka on one node", () => {
  const { broker, subject, committed } = useKafka({
    config: { "offsets.retention.minutes": 1, "offsets.retention.check.interval.ms": 1000 },
  });

  test("an agent idle for longer than Kafka keeps offsets neither loses nor repeats mail", async () => {
    const fixture = await openFixture(subject);
    const group = `${fixture.hubId}.agent.default.bob`;
    await fixture.append([bob], 1, 2, 3);
    await fixture.ack(bob, 1);
    await eventually(async () => expect(Object.values(await committed(group))).toEqual([1]));
    await eventually(async () => expect(await committed(group)).toEqual({}), 120_000);
    await fixture.append([bob], 4);
    await fixture.reopen();
    expect(await fixture.values(bob)).toEqual([2, 3, 4]);
  });

  test("the last records, lost as in a power cut, leave a gap behind those that remain", async () => {
    const fixture = await openFixture(subject);
    const data = join(broker().folder, "data");
    await fixture.append([bob], 1, 2);
    const segment = (readdirSync(data, { recursive: true }) as string[])
      .filter((file) => file.startsWith(`${fixture.hubId}.agent_bus_direct`) && file.endsWith(".log"))
      .map((file) => ({ path: join(data, file), size: statSync(join(data, file)).size }))
      .find(({ size }) => size > 0);
    await fixture.append([bob], 3, 4, 5);
    await broker().kill();
    truncateSync(segment?.path ?? "", segment?.size);
    await broker().restart();
    await eventually(async () => expect(await fixture.values(bob)).toEqual([1, 2, "gap"]));
    await recovered(fixture.log);
    await fixture.append([bob], 6);
    await fixture.reopen();
    expect(await fixture.log.read(bob, ALL)).toMatchObject([{ body: "1" }, { body: "2" }, { count: 3 }, { body: "6" }]);
  });
});

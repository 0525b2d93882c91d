import { cpSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { HOUR, KIB, MIB, randomTag } from "@agentbus/protocol";
import kafkajs from "kafkajs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import type { FaultProxy } from "../../../../test/support/fault-proxy.ts";
import { tempFolder } from "../../../../test/support/temp-folder.ts";
import { BusLogUnavailable, deadMailbox, openStorage, scanAll } from "../../src/index.ts";
import { KafkaClient } from "../../src/kafka/client.ts";
import { ALL, contentOf, direct, type Fixture, openFixture, topic } from "../conformance/fixture.ts";
import { conformanceSuite } from "../conformance/index.ts";
import { eventually, range, recovered, useKafka } from "./kafka-subject.ts";

const bob = direct("bob");

function heapUsed() {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  return process.memoryUsage().heapUsed;
}

/** Counts the records that the hub fetches from here on. The fetches are real. */
function countFetched() {
  const fetch = vi.spyOn(KafkaClient.prototype, "fetch");
  onTestFinished(() => fetch.mockRestore());
  return () => fetch.mock.settledResults.reduce((sum, { value }) => sum + (value?.length ?? 0), 0);
}

async function storedKeys({ storage }: Fixture, part: string) {
  const keys = [];
  for await (const [key] of scanAll(storage.state, "hub/")) if (key.includes(part)) keys.push(key);
  return keys;
}

describeWith("kafka", "Kafka", () => {
  const { broker, subject, admin, produce, committed } = useKafka({ proxied: true });
  const proxy = () => broker().proxy as FaultProxy;

  const bytesStored = (prefix: string) => {
    const data = join(broker().folder, "data");
    return (readdirSync(data, { recursive: true }) as string[])
      .filter((file) => file.startsWith(prefix) && file.endsWith(".log"))
      .reduce((sum, file) => sum + statSync(join(data, file)).size, 0);
  };
  const recordsHeld = async (name: string) =>
    (await admin((client) => client.fetchTopicOffsets(name))).reduce((sum, p) => sum + +p.high - +p.low, 0);
  const configure = (name: string, settings: Record<string, string>) =>
    admin(async (client) => {
      const type = kafkajs.ConfigResourceTypes.TOPIC;
      const wanted = { "retention.ms": "-1", "compression.type": "uncompressed", ...settings };
      const configEntries = Object.entries(wanted).map(([name, value]) => ({ name, value }));
      await client.alterConfigs({ validateOnly: false, resources: [{ type, name, configEntries }] });
      await eventually(async () => {
        const { resources } = await client.describeConfigs({ includeSynonyms: false, resources: [{ type, name }] });
        const actual = resources[0]?.configEntries.map(({ configName, configValue }) => [configName, configValue]);
        expect(Object.fromEntries(actual ?? [])).toMatchObject(wanted);
      });
    });

  conformanceSuite(subject);

  describe("in Kafka's own tools", () => {
    test("each subscriber is a consumer group with its lag", async () => {
      const { append, ack, hubId } = await openFixture(subject);
      await append([topic("ann"), topic("bob")], 1, 2, 3, 4, 5);
      await append([bob], 6, 7);
      await ack(topic("ann"), 5);
      await ack(topic("bob"), 2);
      const [ann, bobs] = [`${hubId}.agent.default.ann`, `${hubId}.agent.default.bob`];
      const [topics, directs] = [`${hubId}.agent_bus_topic`, `${hubId}.agent_bus_direct`];
      await eventually(async () => {
        expect([await committed(ann), await committed(bobs)]).toEqual([{ [topics]: 5 }, { [topics]: 2, [directs]: 0 }]);
      });
      const table = await broker().tool("consumer-groups", "--describe", "--group", ann, "--group", bobs);
      const rows = table.split("\n").map((line) => line.trim().split(/\s+/));
      const lags = rows.filter(([group]) => group?.startsWith(hubId)).map((row) => [row[0], row[1], row[5]]);
      expect(lags.sort()).toEqual([
        [ann, topics, "0"],
        [bobs, directs, "2"],
        [bobs, topics, "3"],
      ]);
    });

    test("the group of an idle subscriber follows the others' traffic, and goes with its mailbox", async () => {
      const { append, ack, log, hubId } = await openFixture(subject);
      const [group, name] = [`${hubId}.agent.default.idle`, `${hubId}.agent_bus_topic`];
      await append([topic("idle")], 1);
      await ack(topic("idle"), 1);
      await eventually(async () => expect(await committed(group)).toEqual({ [name]: 1 }));
      await append([topic("busy")], 2, 3);
      await log.trim(0);
      await eventually(async () => expect(await committed(group)).toEqual({ [name]: 3 }));
      await log.drop(topic("idle"));
      await eventually(async () => expect(await committed(group)).toEqual({}));
    });

    test("records are keyed by tenant and target", async () => {
      const { append, hubId } = await openFixture(subject);
      await append([bob], 1);
      await append([topic("ann")], 2);
      await append([deadMailbox("default")], 3);
      const include = `${hubId}.agent_bus_(direct|topic|dlq)`;
      const options = ["--from-beginning", "--max-messages", "3", "--property", "print.key=true"];
      const printed = await broker().tool("console-consumer", "--include", include, ...options);
      expect(printed.match(/^default:\w+/gm)?.sort()).toEqual(["default:bob", "default:letters", "default:news"]);
    });

    test("a subscriber whose group Kafka has forgotten neither loses nor repeats mail", async () => {
      const fixture = await openFixture(subject);
      const [group, name] = [`${fixture.hubId}.agent.default.bob`, `${fixture.hubId}.agent_bus_direct`];
      await fixture.append([bob], 1, 2, 3);
      await fixture.ack(bob, 1);
      await eventually(async () => expect(await committed(group)).toEqual({ [name]: 1 }));
      await fixture.reopen(() => admin((client) => client.deleteGroups([group])));
      expect(await fixture.values(bob)).toEqual([2, 3]);
      await eventually(async () => expect(await committed(group)).toEqual({ [name]: 1 }));
    });
  });

  describe("cost", () => {
    test("neither the broker's bytes nor the hub's memory grow as subscribers × messages", async () => {
      const fixture = await openFixture(subject);
      const readers = range(1000).map((n) => topic(`reader-${n}`));
      const before = heapUsed();
      for (const _ of range(4)) await fixture.append(readers, ...range(1000));
      // Four million deliveries wait: eight bytes for each would be 30 MiB, and their names on each record 100.
      expect(heapUsed() - before).toBeLessThan(8 * MIB);
      expect(bytesStored(`${fixture.hubId}.agent_bus_topic`)).toBeLessThan(MIB);

      await fixture.reopen();
      const fetched = countFetched();
      const pages = await Promise.all(readers.slice(0, 50).map((reader) => fixture.log.read(reader, ALL)));
      expect(new Set(pages.map(({ length }) => length))).toEqual(new Set([4000]));
      expect(fetched()).toBe(4000);
    });

    test("a subscriber who is long away makes neither a start nor another reader fetch its backlog", async () => {
      const fixture = await openFixture(subject);
      const [away, busy] = [topic("away"), topic("busy")];
      await fixture.append([away, busy], ...range(5000));
      await fixture.ack(busy, 5000);
      await fixture.append([busy], "new");
      const fetched = countFetched();
      await fixture.reopen();
      expect([await fixture.values(busy), fixture.log.depth(away)]).toEqual([["new"], 5000]);
      expect(fetched()).toBeLessThan(5);
      expect(await fixture.values(away)).toEqual(range(5000));
    });

    test("2,000 mailboxes use a constant number of connections", async () => {
      const { storage, record, log, hubId } = await openFixture(subject);
      const boxes = range(2000).map((n) => direct(`agent-${n}`));
      await storage.commit({ records: boxes.map((box, n) => record([box], n)) });
      const heads = await Promise.all(boxes.map(async (box) => (await log.read(box, ALL))[0]));
      expect(heads.map((entry) => entry && contentOf(entry))).toEqual(range(2000));
      await Promise.all(boxes.map((box, n) => log.ack(box, heads[n]?.position)));
      await eventually(
        async () => expect(await committed(`${hubId}.agent.default.agent-1999`)).not.toEqual({}),
        50_000,
      );
      expect(proxy().connections).toBeLessThanOrEqual(4);
    });

    test("a record can name 100,000 mailboxes of the longest names", async () => {
      const { append, values, journal } = await openFixture(subject);
      const readers = range(100_000).map((n) => topic(String(n).padStart(128, "x")));
      await append(readers, "x".repeat(540 * KIB));
      expect(await values(readers[99_999] ?? bob)).toHaveLength(1);
      expect((await journal())[0]?.mailboxes.length).toBe(100_000);
    });

    test("trimming deletes what is acknowledged and old, with the lists of its recipients", async () => {
      const fixture = await openFixture(subject);
      const { append, ack, log, clock, hubId } = fixture;
      const readers = range(20).map((n) => topic(`reader-${n}`));
      await append(readers, 1, 2, 3);
      for (const reader of readers.slice(1)) await ack(reader, 3);
      await ack(topic("reader-0"), 2);
      clock.advance(HOUR);
      await append([], "recent");
      await log.trim(clock.now());
      expect(await recordsHeld(`${hubId}.agent_bus_topic`)).toBe(2);
      expect((await fixture.journal())[0]?.mailboxes).toEqual(readers);
      await ack(topic("reader-0"), 1);
      await log.trim(clock.now());
      expect(await recordsHeld(`${hubId}.agent_bus_topic`)).toBe(1);
      expect([await storedKeys(fixture, "/list"), await storedKeys(fixture, "/index/")]).toEqual([[], []]);
    });
  });

  describe("faults", () => {
    test("a hub that died without closing finds what it had confirmed", async () => {
      const fixture = await openFixture(subject);
      const readers = range(20).map((n) => topic(`reader-${n}`));
      await fixture.append(readers, 1);
      await fixture.log.trim(0);
      await fixture.append(readers, 2, 3);
      await fixture.append([bob], 4);
      await fixture.ack(topic("reader-0"), 2);
      await fixture.log.drop(topic("reader-1"));
      const home = tempFolder();
      cpSync(fixture.home, home, { recursive: true });
      await fixture.storage.close();
      fixture.storage = await openStorage({ ...fixture, home });
      const read = [...readers.slice(0, 3), bob].map((box) => fixture.values(box));
      expect(await Promise.all(read)).toEqual([[3], [], [1, 2, 3], [4]]);
    });

    test("an append whose answer never comes fails, is not sent again, and shows once", async () => {
      const { append, values, log } = await openFixture(subject);
      onTestFinished(() => proxy().heal());
      await append([bob], 1);
      const [first] = await log.read(bob, ALL);
      proxy().partition("toClient");
      await expect(append([bob], 2)).rejects.toThrow(/Kafka at 127.0.0.1:\d+ is unavailable \(no answer/);
      await expect(append([bob], "refused")).rejects.toBeInstanceOf(BusLogUnavailable);
      proxy().heal();
      await recovered(log);
      await append([bob], 3);
      await log.ack(bob, first?.position);
      expect(await values(bob)).toEqual([2, 3]);
    });

    test("unread records that were deleted at the broker become a gap", async () => {
      const fixture = await openFixture(subject);
      const name = `${fixture.hubId}.agent_bus_direct`;
      await fixture.append([bob], 1, 2, 3, 4);
      await fixture.ack(bob, 1);
      await fixture.reopen();
      await admin(async (client) => {
        const { partition = 0 } = (await client.fetchTopicOffsets(name)).find(({ high }) => high === "4") ?? {};
        await client.deleteTopicRecords({ topic: name, partitions: [{ partition, offset: "3" }] });
      });
      const [gap] = await fixture.log.read(bob, ALL);
      expect(gap).toMatchObject({ type: "gap", count: 2 });
      await fixture.reopen();
      expect(await fixture.log.read(bob, ALL)).toMatchObject([{ stamp: gap?.stamp }, { body: "4" }]);
      await fixture.ack(bob, 1);
      expect([await fixture.values(bob), fixture.log.depth(bob)]).toEqual([[4], 1]);
    });

    test("a deleted topic is made again, its readers find a gap, and old positions acknowledge nothing", async () => {
      const fixture = await openFixture(subject);
      const { log, hubId } = fixture;
      await fixture.append([bob], 1, 2, 3);
      await fixture.ack(bob, 1);
      const old = (await log.read(bob, ALL)).at(-1);
      await admin((client) => client.deleteTopics({ topics: [`${hubId}.agent_bus_direct`] }));
      await eventually(async () => {
        await log.trim(0);
        expect(await fixture.values(bob)).toEqual(["gap"]);
      });
      await fixture.append([bob], 4, 5);
      await expect(log.ack(bob, old?.position)).rejects.toThrow(/read the mailbox again/);
      await fixture.reopen();
      expect(await fixture.log.read(bob, ALL)).toMatchObject([{ count: 2 }, { body: "4" }, { body: "5" }]);
    });

    test("garbage that names no mailbox reaches the dead letters, once, while the hub runs", async () => {
      const fixture = await openFixture(subject);
      const { hubId } = fixture;
      await fixture.append([topic("ann", "acme")], 1);
      const compressed = kafkajs.CompressionTypes.GZIP;
      await produce(`${hubId}.agent_bus_topic`, [{ key: "acme:news", value: "for acme" }], compressed);
      await produce(`${hubId}.agent_bus_direct`, [{ value: "no key" }]);
      await produce(`${hubId}.agent_bus_dlq`, [{ key: "nobody:x", value: null }]);
      await fixture.log.trim(0);
      expect(fixture.log.depth(deadMailbox("acme"))).toBe(1);
      await fixture.reopen();
      const raws = async (tenant: string) =>
        (await fixture.log.read(deadMailbox(tenant), ALL)).map((entry) => "raw" in entry && entry.raw).sort();
      expect([await raws("acme"), await raws("default")]).toEqual([["for acme"], ["", "no key"]]);
      expect(await fixture.values(topic("ann", "acme"))).toEqual([1]);
    });
  });

  describe("start", () => {
    test("a topic that expires records is refused until that is accepted by name", async () => {
      const fixture = await openFixture(subject);
      const reopened = fixture.reopen(() => configure(`${fixture.hubId}.agent_bus_topic`, { "retention.ms": "60000" }));
      await expect(reopened).rejects.toThrow(/agent_bus_topic has retention.ms=60000.*accept_data_loss/);
      const settings = { ...fixture.settings, accept_data_loss: ["retention.ms"] };
      fixture.storage = await openStorage({ ...fixture, settings });
      expect(fixture.warnings).toEqual([expect.stringContaining("retention.ms=60000")]);
    });

    test("a record over the topic's limit is refused, and others still pass", async () => {
      const fixture = await openFixture(subject);
      await fixture.reopen(() => configure(`${fixture.hubId}.agent_bus_direct`, { "max.message.bytes": "20000" }));
      expect(() => fixture.log.checkSize?.(fixture.record([bob], "x".repeat(20_000)))).toThrow("over Kafka's limit");
      await expect(fixture.append([bob], "x".repeat(20_000))).rejects.toMatchObject({ code: "too_large" });
      await fixture.append([bob], ...range(5).map(() => "x".repeat(19_000)));
      expect(fixture.log.depth(bob)).toBe(5);
    });

    test("another installation cannot take the same hub id", async () => {
      const { hubId } = await openFixture(subject);
      await expect(openFixture(subject, hubId)).rejects.toThrow(/another installation/);
    });

    test("mailboxes stay where they are when partitions are added", async () => {
      const fixture = await openFixture(subject, `hub.${randomTag()}`);
      const boxes = range(12).map((n) => direct(`agent-${n}`));
      await Promise.all(boxes.map((box) => fixture.append([box], 1)));
      const topicPartitions = [{ topic: `${fixture.hubId.replace(".", "__2e")}.agent_bus_direct`, count: 5 }];
      await fixture.reopen(() => admin((client) => client.createPartitions({ topicPartitions })));
      await Promise.all(boxes.map((box) => fixture.append([box], 2)));
      for (const box of boxes) expect(await fixture.values(box)).toEqual([1, 2]);
    });

    test("one node is declared as one copy, with no failover", async () => {
      const { log } = await openFixture(subject);
      expect(log.durability).toMatchObject({ survives_restart: true, survives_power_loss: false, failover: false });
    });
  });
});

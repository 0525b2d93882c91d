import { expect, onTestFinished, test, vi } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { direct, openFixture } from "../conformance/fixture.ts";
import { key, useRedis } from "./redis-subject.ts";
import { on, ownBroker, streamSuite } from "./stream-suite.ts";

const bob = direct("bob");

describeWith("redis", "redis", () => {
  const { broker, cli, write } = useRedis();
  async function configure(name: string, value: string, usual: string) {
    await cli("CONFIG", "SET", name, value);
    onTestFinished(async () => void (await cli("CONFIG", "SET", name, usual)));
  }

  streamSuite({
    name: "redis",
    broker,
    write,
    length: async (hubId) => Number(await cli("XLEN", key(hubId))),
    deleteFirst: async (hubId) => cli("XTRIM", key(hubId), "MAXLEN", Number(await cli("XLEN", key(hubId))) - 1),
    deleteStream: (hubId) => cli("DEL", key(hubId)),
  });

  test("eviction and a missing append-only file are refused, unless each is accepted by name", async () => {
    const { url } = await ownBroker("redis", { config: { appendonly: "no", "maxmemory-policy": "allkeys-lru" } });
    await expect(openFixture(on("redis", { url }))).rejects.toThrow(/set appendonly yes.*allkeys-lru/);
    await expect(openFixture(on("redis", { url }, ["appendonly"]))).rejects.toThrow(/"maxmemory-policy"/);
    const { log, warnings } = await openFixture(on("redis", { url }, ["appendonly", "maxmemory-policy"]));
    expect([log.durability.survives_restart, warnings.length]).toEqual([false, 2]);
  });

  test("durability follows appendfsync", async () => {
    const synced = async () =>
      (await openFixture(on("redis", { url: broker().url }))).log.durability.survives_power_loss;
    expect(await synced()).toBe(true);
    await configure("appendfsync", "everysec", "always");
    expect(await synced()).toBe(false);
  });

  test("a database that does not exist is refused", async () => {
    await expect(openFixture(on("redis", { url: `${broker().url}/99` }))).rejects.toThrow(/DB index is out of range/);
  });

  test("a full Redis refuses appends, while starting, reading and trimming go on", async () => {
    const fixture = await openFixture(on("redis", { url: broker().url }));
    await fixture.append([bob], 1);
    await configure("maxmemory", "1", "0");
    await fixture.reopen();
    await expect(fixture.append([bob], 2)).rejects.toThrow(/OOM/);
    expect(await fixture.values(bob)).toEqual([1]);
    await fixture.ack(bob, 1);
    await fixture.log.trim(fixture.clock.now() + 1);
    expect(await cli("XLEN", key(fixture.hubId))).toBe(0);
  });

  test("a position acknowledges after Redis has closed the idle connection", async () => {
    const fixture = await openFixture(on("redis", { url: broker().url }));
    await fixture.append([bob], 1, 2);
    const [first] = await fixture.log.read(bob, { limit: 1, maxBytes: 1 });
    await configure("timeout", "1", "0");
    await vi.waitFor(() => expect(fixture.warnings.join()).toMatch(/available again/), { timeout: 30_000 });
    await fixture.log.ack(bob, first?.position);
    await fixture.reopen();
    expect(await fixture.values(bob)).toEqual([2]);
  });
});

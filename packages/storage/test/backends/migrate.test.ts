import { spawn } from "node:child_process";
import { once } from "node:events";
import { HOUR } from "@agentbus/protocol";
import { Redis } from "ioredis";
import { afterAll, beforeAll, expect, test } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { type Broker, startNats, startRedis } from "../../../../test/brokers/index.ts";
import { freePort } from "../../../../test/support/free-port.ts";
import { HomeLogs } from "../../src/home-logs.ts";
import { type Backend, type BusLog, deadMailbox, type MigrateOptions, mailbox, migrate } from "../../src/index.ts";
import { LogCopy } from "../../src/migrate/copy-log.ts";
import { ALL, direct, type Fixture, openFixture, topic } from "../conformance/fixture.ts";

const [bob, ann, cy] = [direct("bob"), topic("ann"), topic("cy")];
const range = (length: number) => Array.from({ length }, (_, index) => index);

describeWith(["redis", "nats"], "switching backends", () => {
  let [redis, nats]: Broker[] = [];
  beforeAll(async () => {
    [redis, nats] = await Promise.all([startRedis(), startNats()]);
  });
  afterAll(() => Promise.all([redis?.stop(), nats?.stop()]));

  const hubOn = (log_backend: Backend) =>
    openFixture({ settings: () => ({ log_backend, redis: { url: redis?.url }, nats: { url: nats?.url } }) });

  function restartOn(hub: Fixture, backend: Backend) {
    hub.settings.log_backend = backend;
    return hub.reopen();
  }

  async function move(hub: Fixture, to: Backend, onProgress?: MigrateOptions["onProgress"]) {
    await hub.storage.close();
    const result = await migrate({ ...hub, to, onProgress });
    await restartOn(hub, to);
    return result;
  }

  /** Every unread entry, by mailbox. */
  async function mail({ log }: Fixture) {
    const held: Record<string, unknown[]> = {};
    for (const each of log.mailboxes()) {
      const entries = await log.read(each, ALL);
      if (entries.length > 0) held[each.key] = entries.map((entry) => ({ ...entry, position: undefined }));
    }
    return held;
  }

  const originals = async (hub: Fixture, tenant?: string) =>
    (await hub.journal(tenant)).filter(({ copy }) => !copy).map(({ body }) => JSON.parse(body));

  const stopAfterFirstBatch = ({ moved }: { moved: number }) => {
    if (moved > 0) throw new Error("stopped");
  };

  test("a hub whose last backend holds unread mail stops, and names the command", async () => {
    const hub = await hubOn("embedded");
    await hub.append([bob], 1, 2);
    await expect(restartOn(hub, "redis")).rejects.toThrow(
      /embedded, which holds 2 unread.*agentbus migrate --to redis/,
    );
    await expect(restartOn(hub, "memory")).rejects.toThrow(/2 unread.*home of its own/);
    await restartOn(hub, "embedded");
    expect(await hub.values(bob)).toEqual([1, 2]);
  });

  test("a broker that was left empty is not needed again, and a run on memory leaves no trace", async () => {
    const hub = await hubOn("redis");
    await hub.append([bob], 1);
    await hub.ack(bob, 1);
    hub.settings.redis.url = undefined;
    await restartOn(hub, "memory");
    await hub.append([bob], 2);
    await restartOn(hub, "nats");
    expect([await hub.values(bob), hub.warnings]).toEqual([[], [expect.stringMatching(/from redis to nats/)]]);
  });

  test("a broker with mail that cannot be opened stops the hub until it is given up, and keeps the mail", async () => {
    const hub = await hubOn("redis");
    await hub.append([bob], "on redis");
    hub.settings.redis.url = undefined;
    await expect(restartOn(hub, "embedded")).rejects.toThrow(/AGENT_BUS_REDIS_URL.*migrate --to embedded/);
    hub.settings.redis.url = `redis://127.0.0.1:${await freePort()}`;
    await expect(restartOn(hub, "embedded")).rejects.toThrow(/unavailable.*"unread_on_redis"/);
    hub.settings.accept_data_loss = ["unread_on_redis"];
    await restartOn(hub, "embedded");
    Object.assign(hub.settings, { accept_data_loss: [], redis: { url: redis?.url } });
    await expect(move(hub, "redis")).rejects.toThrow(/redis already holds 1 unread/);
    await restartOn(hub, "redis");
    expect(await hub.values(bob)).toEqual(["on redis"]);
  });

  test("mail and journal go round every backend and back, with stamps, order and shared records", async () => {
    const hub = await hubOn("embedded");
    const link = mailbox("default", "outbox", "paris");
    await hub.append([ann, cy, link], 1, 2, 3);
    await hub.append([bob], 4);
    await hub.append([deadMailbox("default")], 5);
    await hub.append([direct("bob", "acme")], "acme's");
    await hub.storage.commit({ records: [hub.record([], "unheard", { tenant: "quiet" })] });
    await hub.ack(ann, 2);
    const sent = [1, 2, 3, 4, 5];
    for (const to of ["redis", "nats", "embedded", "nats", "redis", "embedded"] as const) {
      const before = await mail(hub);
      const unread = Object.values(before).flat().length;
      expect(await move(hub, to)).toMatchObject({ to, unread, moved: unread, lost: 0 });
      expect(await mail(hub)).toEqual(before);
      const journal = await hub.journal();
      expect(journal.map(({ body }) => JSON.parse(body))).toEqual(sent);
      expect(journal[0]).toMatchObject({ target: "news", mailboxes: expect.arrayContaining([link]) });
      expect(journal[0]?.settled).toContainEqual(ann);
      expect(await originals(hub, "quiet")).toEqual(["unheard"]);
      hub.clock.advance(HOUR);
      sent.push(sent.length + 1);
      await hub.append([ann, cy], sent.length);
      await hub.ack(cy, 1);
    }
    expect(await move(hub, "embedded")).toMatchObject({ from: "embedded", moved: 0 });
  });

  test("a migration that is killed, while copying or while clearing up, can be run again", async () => {
    const hub = await hubOn("redis");
    await hub.append([ann, cy], ...range(2500));
    await hub.ack(ann, 1200);
    const before = await mail(hub);
    await hub.storage.close();
    const { home, hubId, settings } = hub;
    // After the copy, the first look at the clock comes with the first state read behind the switch.
    const script = `
      import { migrate } from "@agentbus/storage";
      const [options, moment] = JSON.parse(process.argv[1]);
      const die = () => process.kill(process.pid, "SIGKILL");
      let copied = false;
      const onProgress = ({ moved, unread }) => (moment === "copying" && moved > 0 ? die() : (copied = moved === unread));
      await migrate({ ...options, onProgress, warn: console.error, clock: { now: () => (copied ? die() : Date.now()) } });`;
    for (const moment of ["copying", "clearing"]) {
      const input = JSON.stringify([{ home, hubId, settings, to: "nats" }, moment]);
      const child = spawn(process.execPath, ["--input-type=module", "-e", script, input], { stdio: "inherit" });
      expect(await once(child, "exit")).toEqual([null, "SIGKILL"]);
    }
    await expect(restartOn(hub, "redis")).rejects.toThrow(/last ran on nats/);
    await move(hub, "nats");
    expect([await mail(hub), await originals(hub)]).toEqual([before, range(2500)]);
    await move(hub, "redis");
    expect([await mail(hub), await originals(hub)]).toEqual([before, range(2500)]);
  });

  test.each(["migrating again", "switching"])(
    "what is read after a stopped migration stays read on %s",
    async (way) => {
      const hub = await hubOn("embedded");
      await hub.append([bob], ...range(1500));
      await expect(move(hub, "redis", stopAfterFirstBatch)).rejects.toThrow("stopped");
      await restartOn(hub, "embedded");
      await hub.ack(bob, way === "switching" ? 1500 : 700);
      await (way === "switching" ? restartOn(hub, "redis") : move(hub, "redis"));
      expect(await hub.values(bob)).toEqual(way === "switching" ? [] : range(1500).slice(700));
    },
  );

  test("entries keep their order when the journal lacks some, or has them in another", async () => {
    const [from, to] = [await hubOn("redis"), await hubOn("nats")];
    for (const n of range(8)) {
      await from.append([ann, cy], n);
      from.clock.advance(n % 2);
    }
    const [journal, before] = [await from.journal(), await mail(from)];
    await from.storage.close();
    const logs = new HomeLogs(from);
    await logs.using("redis", (source) => {
      source.journal = async function* () {
        yield [2, 1, 4, 6, 5].flatMap((n) => journal[n] ?? []);
      };
      return new LogCopy(source, to.log as BusLog).run([]);
    });
    await logs.state.close();
    expect(await mail(to)).toEqual(before);
  });

  test("garbage is carried over, and what the old broker lost is counted", async () => {
    const hub = await hubOn("redis");
    await hub.append([bob], "lost");
    await hub.append([bob], "kept");
    const client = new Redis(redis?.url ?? "");
    const key = `${hub.hubId}:agent_bus:log`;
    await client.multi().xtrim(key, "MAXLEN", 1).xadd(key, "*", "mailbox", bob.key, "records", "\u001egarbage").exec();
    client.disconnect();
    expect(await move(hub, "embedded")).toMatchObject({ unread: 3, moved: 2, lost: 1 });
    expect(await hub.values(bob)).toEqual(["kept", "\u001egarbage"]);
  });

  test("the memory backend and a home without a hub are refused", async () => {
    const hub = await hubOn("memory");
    await expect(move(hub, "memory")).rejects.toThrow(/keeps nothing/);
    await expect(move(hub, "redis")).rejects.toThrow(/no hub has kept messages/);
  });
});

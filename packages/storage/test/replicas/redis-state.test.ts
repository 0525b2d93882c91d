import { randomTag } from "@agentbus/protocol";
import { describe, expect, onTestFinished, test } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { makeCertificates, startRedis } from "../../../../test/brokers/index.ts";
import { mailbox, openStorage, scanAll } from "../../src/index.ts";
import { range } from "../backends/kafka-subject.ts";
import { useRedis } from "../backends/redis-subject.ts";
import { conformanceSuite } from "../conformance/index.ts";
import { newSite } from "./sites.ts";

const put = (key: string, value: string | null, expires?: number) => ({ key, value, expires });
const unavailable = (message: RegExp) => ({ code: "unavailable", message: expect.stringMatching(message) });

describeWith("redis", "the state store in Redis", () => {
  const { broker, cli } = useRedis();
  const site = () => newSite({ url: broker().url });
  const leaseKey = (hubId: string) => `${hubId}:agent_bus:lease`;
  /** What a pause past the lease, or a jump of Redis's clock, comes to. */
  const runOut = (hubId: string) => cli("HSET", leaseKey(hubId), "until", 0);
  const LONG = { leaseMs: 300_000 };

  describe("conformance", () => {
    conformanceSuite({ settings: () => ({ redis: { url: broker().url }, state: { url: broker().url } }) });
  });

  test("thousands of rows go in one write, are scanned past the expired ones, and are swept away whole", async () => {
    const { hold, hubId, clock } = site();
    const { state } = await hold();
    const keys = range(9000).map((n) => `k/${String(n).padStart(4, "0")}`);
    await state.write(keys.map((key, n) => put(key, `|${n}`, n < 8998 ? clock.now() : undefined)));
    expect(await state.scan("k/", { limit: 1 })).toEqual([["k/8998", "|8998"]]);
    await state.sweep();
    const size = (command: string, name: string) => cli(command, `${hubId}:agent_bus:${name}`);
    expect([
      await size("HLEN", "state"),
      await size("ZCARD", "state_order"),
      await size("ZCARD", "state_expiry"),
    ]).toEqual([2, 2, 0]);
  });

  test("one replica gets the lease, the others learn where it is, and a release frees it at once", async () => {
    const { replica } = site();
    const replicas = await Promise.all(range(5).map(() => replica(LONG)));
    const leases = (await Promise.all(replicas.map((each) => each.contend()))).flatMap(({ lease }) => lease ?? []);
    expect(leases).toHaveLength(1);
    await leases[0]?.announce({ host: "127.0.0.1", port: 1 });
    const late = await replica();
    expect((await late.contend()).holder).toEqual({
      token: leases[0]?.token,
      backend: "redis",
      address: { host: "127.0.0.1", port: 1 },
    });
    await leases[0]?.release();
    expect((await late.contend()).lease?.held).toBe(true);
  });

  test("a former holder that still trusts its clock can write nothing", async () => {
    const { hold, hubId } = site();
    const former = await hold(LONG);
    await runOut(hubId);
    const successor = await hold();
    await successor.state.write([put("a", "new")]);
    expect(former.held).toBe(true);
    await expect(former.state.write([put("a", "old"), put("b", "old")])).rejects.toMatchObject(
      unavailable(/taken the lease/),
    );
    await former.release();
    expect([former.held, await successor.state.get(["a", "b"])]).toEqual([false, ["new", undefined]]);
    await successor.confirm();
  });

  test("a former holder's append is not confirmed, though it has no state to write", async () => {
    const { hold, ...options } = site();
    const storage = await openStorage({ ...options, lease: await hold(LONG) });
    onTestFinished(() => storage.close().catch(() => {}));
    const record = { time: 1, tenant: "default", kind: "direct", target: "bob", body: "1" } as const;
    const send = () =>
      storage.commit({
        records: [{ ...record, stamp: randomTag(), mailboxes: [mailbox("default", "direct", "bob")] }],
      });
    await send();
    await runOut(options.hubId);
    await hold();
    await expect(send()).rejects.toMatchObject(unavailable(/taken the lease/));
  });

  test("a holder keeps its lease for longer than one lasts, and loses it with its connection", async () => {
    const { hold, replica } = site();
    const lease = await hold({ leaseMs: 2000 });
    const other = await replica();
    for (const end = performance.now() + 2500; performance.now() < end; )
      expect((await other.contend()).lease).toBeUndefined();
    broker().proxy?.cut();
    await other.take();
    expect([lease.held, lease.lost.aborted]).toEqual([false, true]);
  });

  test("a dead holder's lease runs out on time after Redis's clock has gone back", async () => {
    const { hold, hubId } = site();
    await cli("HSET", leaseKey(hubId), "token", "dead", "until", Date.now() + 3_600_000, "ms", 100);
    expect((await hold()).held).toBe(true);
  });

  test("a full Redis refuses a write whole, and still lets a holder take over, read and delete", async () => {
    const { hold, hubId } = site();
    await (await hold(LONG)).state.write([put("old", "1")]);
    await runOut(hubId);
    await cli("CONFIG", "SET", "maxmemory", 1);
    onTestFinished(async () => void (await cli("CONFIG", "SET", "maxmemory", 0)));
    const { state } = await hold();
    await expect(state.write([put("new", "1")])).rejects.toMatchObject(unavailable(/maxmemory/));
    await state.write([put("old", null)]);
    for await (const row of scanAll(state, "")) expect.unreachable(`${row} is left`);
  });

  test("another key, another id for the key, and a newer format are refused", async () => {
    const { hold, replica, hubId } = site();
    await hold();
    const joining = async (own = {}) => (await replica(own)).contend();
    await expect(joining({ keyId: "other" })).rejects.toThrow(/have another key.*hub\.key/);
    await expect(joining({ hubId: "renamed" })).rejects.toThrow(`set AGENT_BUS_HUB_ID=${hubId}`);
    await cli("SET", `${hubId}:agent_bus:format`, 2);
    await expect(joining()).rejects.toThrow(/format version 2.*upgrade/);
  });

  test("a Redis that could lose the state is refused, unless that is accepted by name", async () => {
    const redis = await startRedis({ config: { appendonly: "no" } });
    onTestFinished(() => redis.stop());
    await expect((await newSite({ url: redis.url }).replica()).contend()).rejects.toThrow(/appendonly is off/);
    expect((await newSite({ url: redis.url }, { accept_data_loss: ["appendonly"] }).hold()).held).toBe(true);
  });

  test("it logs in over TLS, and a refusal shows no password", async () => {
    const tls = await makeCertificates();
    const redis = await startRedis({ tls, credentials: { user: "hub", password: "s3cret/@" } });
    onTestFinished(() => redis.stop());
    const contend = async (url: string, ca?: string) => (await newSite({ url, tls: ca && { ca } }).replica()).contend();
    expect((await contend(redis.url, tls.caFile)).lease?.held).toBe(true);
    await expect(contend(redis.url)).rejects.toThrow(/certificate/);
    const { message } = await contend(redis.url.replace("s3cret", "wr0ng"), tls.caFile).catch((error) => error);
    expect(message).toMatch(/WRONGPASS/);
    expect(message).not.toContain("wr0ng");
  });
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import type { Hub } from "@agentbus/hub";
import { HOUR } from "@agentbus/protocol";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { expect, onTestFinished, test } from "vitest";
import { SHARED_KEY_TLS } from "../../packages/hub/src/replicas/secret.ts";
import { useRedis } from "../../packages/storage/test/backends/redis-subject.ts";
import { drain, eventually, payloads, range, reached, refusal, sendAll } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { freePort } from "../support/free-port.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub, type TestHubOptions } from "../support/test-hub.ts";
import { lapsedHolderTests } from "./lapsed.ts";
import { siteEnv, startTestSite } from "./test-site.ts";

describeWith(["redis", "nginx"], "replicas", () => {
  const { broker: redis, cli } = useRedis();

  lapsedHolderTests(redis, redis);

  async function start(options?: TestHubOptions) {
    const site = await startTestSite(siteEnv(redis(), redis()), options);
    const [holder, follower, other] = [site.holder(), ...site.followers()] as [Hub, Hub, Hub];
    const at = ({ url }: Hub, more = {}) => site.client({ url, ...more });
    return { site, holder, follower, other, at, all: [holder, follower, other] };
  }

  async function post({ url, engine }: Hub, body: string) {
    const headers = { authorization: `Bearer ${engine.owner.token}`, connection: "close" };
    const response = await fetch(`${url}/graph/bus`, { method: "POST", headers, body });
    return [response.status, await response.text()] as const;
  }

  test("a follower answers as the holder does, to the byte", async () => {
    const { holder, follower } = await start();
    const payload = '{"id": 12345678901234567890,\n"text":"é🌍\\u0000\\ud800", "meta":[1e999]}';
    await post(follower, `{"action":"send","to":"bob","payload":${payload}}`);
    const deep = (levels: number) => "[".repeat(levels) + "]".repeat(levels);
    for (const body of [
      '{"action":"receive","agent_id":"bob"}',
      '{"action":"history"}',
      `{"action":"send","to":"bob","payload":${deep(100)}}`,
      `{"action":"send","to":"bob","payload":${deep(50_000)}}`,
      `{"action":"send","to":${deep(60)},"payload":1}`,
      '{"action":"receive","limit":1e999}',
      '{"action":"status","__proto__":{"owner":true},"caller":{}}',
      '[{"action":["send"]},7,{"action":null},{"action":"recieve"},{"action":"whoami"}]',
    ]) {
      expect(await post(follower, body), body.slice(0, 60)).toEqual(await post(holder, body));
    }
    expect((await post(follower, '{"action":"receive","agent_id":"bob"}'))[1]).toContain(payload);
  });

  test("each replica's owner token works at all of them, and all are replaced when the owner's is revoked", async () => {
    const { all, follower, at } = await start();
    const tokens = () => all.map(({ engine }) => readFileSync(join(engine.config.home, "owner.token"), "utf8").trim());
    const outcomes = (list: string[]) =>
      Promise.all(
        list.flatMap((token) =>
          all.map((hub) =>
            reached(at(hub, { token })).then(
              () => "ok",
              ({ code }) => code,
            ),
          ),
        ),
      );
    const before = tokens();
    expect(await outcomes(before)).toEqual(Array(9).fill("ok"));
    await at(follower).call("revoke_token", { name: "owner" });
    expect(await outcomes(before)).toEqual(Array(9).fill("unauthenticated"));
    await eventually(async () => expect(await outcomes(tokens())).toEqual(Array(9).fill("ok")));
  });

  test("a revoked token fails at once at every replica: on open streams, in waits, in feeds and at the door", async () => {
    const { site, all, follower, other, at } = await start();
    const token = await site.token("bob");
    const bobs = all.map((hub) => at(hub, { token }));
    const waiting = at(other, { token });
    const wait = waiting.receive({ wait_ms: HOUR }).catch((error) => error);
    const feed = (await at(other, { token }).listen())[Symbol.asyncIterator]();
    await Promise.all([waiting, ...bobs].map(reached));
    await at(follower).call("revoke_token", { name: "bob" });
    const revoked = refusal("unauthenticated", "revoked");
    for (const bob of bobs) await expect(reached(bob)).rejects.toMatchObject(revoked);
    for (const { engine } of all) await expect(engine.authenticate(`Bearer ${token}`)).rejects.toMatchObject(revoked);
    await site.owner.send({ to: "bob", payload: 1 });
    await site.owner.send({ topic: "news", payload: 1 });
    expect(await wait).toMatchObject(revoked);
    await expect(feed.next()).rejects.toMatchObject(revoked);
  });

  test("a wait that is cancelled at a follower, or whose follower stops, ends at the holder", async () => {
    const { site, follower, other, at } = await start({ config: { limits: { wait_ms: HOUR } } });
    const cancel = new AbortController();
    const [ann, bob] = [at(follower).as("ann"), at(other).as("bob")];
    ann.receive({ wait_ms: HOUR }, { signal: cancel.signal }).catch(() => {});
    const bobsWait = bob.receive({ wait_ms: HOUR });
    await Promise.all([ann, bob].map(reached));
    const online = async () => {
      site.clock.advance(100_000);
      return (await site.owner.roster({ online_only: true })).roster.map(({ agent_id }) => agent_id).sort();
    };
    expect(await online()).toEqual(["ann", "bob", "owner"]);
    cancel.abort();
    await reached(ann);
    await other.stop();
    expect([payloads(await bobsWait), await online()]).toEqual([[], ["owner"]]);
  });

  test("a slow listener at a follower is told how much it lost", async () => {
    const { site, follower } = await start();
    const { doors, owner } = follower.engine;
    const feed = await doors.listen(owner.credential, {}, new AbortController().signal);
    const sender = site.client().as("ann");
    await Promise.all(range(12_000).map((payload) => sender.send({ topic: "news", payload, ephemeral: true })));
    let [seen, lost] = [0, 0];
    for await (const batch of feed) {
      for (const item of batch) {
        if ("dropped" in item) lost += item.dropped;
        else seen++;
      }
      if (seen + lost >= 12_000) break;
    }
    expect([seen + lost, lost > 0, seen > 0]).toEqual([12_000, true, true]);
  });

  test("a holder that stops hands over at once, and no call at a follower fails or changes its place", async () => {
    const { site, holder, follower, other, at } = await start({ config: { replicas: { lease: "5m" } } });
    const ann = at(follower).as("ann");
    let [sent, stopped] = [0, false];
    const sends: Promise<unknown>[] = [];
    await reached(ann);
    void holder.stop().then(() => (stopped = true));
    while (!stopped || !site.holder()) {
      sends.push(sendAll(ann, { to: "bob" }, [sent++, sent++]));
      await new Promise((resolve) => setImmediate(resolve));
    }
    await Promise.all(sends);
    expect(await drain(at(other).as("bob"))).toEqual(range(sent));
  });

  test("MCP and readiness are served by a follower, and without Redis no replica is ready", async () => {
    const { site, all, follower } = await start({ config: { replicas: { lease: "2s" } } });
    const mcp = new Client({ name: "test", version: "1" });
    const requestInit = { headers: { authorization: `Bearer ${await site.token("ann")}` } };
    await mcp.connect(new StreamableHTTPClientTransport(new URL(`${follower.url}/mcp`), { requestInit }));
    onTestFinished(() => mcp.close());
    await mcp.callTool({ name: "bus_send", arguments: { to: "bob", payload: "hi" } });

    const statuses = (path: string) => Promise.all(all.map(async ({ url }) => (await fetch(url + path)).status));
    expect(await statuses("/readyz")).toEqual([200, 200, 200]);
    redis().proxy?.refuse();
    onTestFinished(() => redis().proxy?.heal());
    await eventually(async () => expect(await statuses("/readyz")).toEqual([503, 503, 503]));
    expect(await statuses("/healthz")).toEqual([200, 200, 200]);
    await expect(site.owner.send({ to: "bob", payload: 2 })).rejects.toMatchObject(
      refusal("unavailable", "no replica runs"),
    );
    redis().proxy?.heal();
    await eventually(async () => expect(await statuses("/readyz")).toEqual([200, 200, 200]));
    expect(await drain(site.owner.as("bob"))).toEqual(["hi"]);
  });

  test("the holder's port turns away whoever lacks the key", async () => {
    const { holder } = await start();
    const address = JSON.parse(String(await cli("HGET", `${holder.engine.hubId}:agent_bus:lease`, "address")));
    for (const options of [
      { rejectUnauthorized: false },
      { ...SHARED_KEY_TLS, pskCallback: () => ({ psk: Buffer.alloc(32), identity: "replica" }) },
    ]) {
      const outcome = await new Promise((resolve) =>
        connect({ ...address, ...options }, () => resolve("connected")).on("error", resolve),
      );
      expect(outcome).toMatchObject({ message: expect.stringMatching(/alert/) });
    }
  });

  test("what cannot work is refused at the start, with the reason", async () => {
    const { site, holder } = await start();
    const env = { AGENT_BUS_STATE_URL: redis().url };
    await expect(startTestHub({ env })).rejects.toThrow("other replicas cannot reach the embedded log backend");
    await expect(site.join(() => ({ home: tempFolder() }))).rejects.toThrow("have another key");
    const { home } = (site.followers()[0] as Hub).engine.config;
    await site.followers()[0]?.stop();
    await expect(site.join(() => ({ home, hub_id: undefined }))).rejects.toThrow("the same AGENT_BUS_HUB_ID");
    await expect(site.join(() => ({ home, hub_id: "typo" }))).rejects.toThrow(
      `AGENT_BUS_HUB_ID=${holder.engine.hubId}`,
    );
    const nats = { url: `nats://127.0.0.1:${await freePort()}` };
    await expect(site.join(() => ({ home, log_backend: "nats", nats }))).rejects.toThrow(
      "run on redis, and this one on nats",
    );
  });
});

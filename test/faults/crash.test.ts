import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { drain, payloads, range, reached, refusal, sendAll } from "../behaviour/steps.ts";
import { FaultProxy } from "../support/fault-proxy.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { runHub } from "./hub-steps.ts";
import { seeded, startLoad } from "./index.ts";

test("30 writers lose nothing and repeat nothing while the hub is killed again and again", async () => {
  const hub = await runHub();
  const load = await startLoad({ sites: [hub], writers: 30, readers: 4 });
  const random = seeded("kills");
  for (const _ of range(6)) {
    await load.more("accepted", 100 + random(900));
    await hub.restart();
  }
  await load.more("accepted", 100);
  expect((await load.verify()).doubts).toBeGreaterThan(0);
});

test("a second hub on the same home refuses to start, and the first goes on", async () => {
  const hub = await runHub();
  const load = await startLoad({ sites: [hub] });
  await expect(runHub({ home: hub.home })).rejects.toThrow(/exited with [1-9].*another hub is running on/s);
  await load.more("accepted", 100);
  expect(await load.verify()).toMatchObject({ doubts: 0, refused: 0 });
});

test("a send whose reply was lost, retried after a kill, is one message with one id", async () => {
  const hub = await runHub();
  const proxy = await FaultProxy.start(hub.port);
  const alice = hub.client({ url: `http://127.0.0.1:${proxy.port}`, agent: "alice" });
  const bob = hub.client({ agent: "bob", retryMs: 10_000 });
  const message = { to: "bob", payload: "once", idempotency_key: "k" };
  await reached(alice);
  proxy.partition("toClient");
  const unanswered = expect(alice.send(message)).rejects.toMatchObject(refusal("unavailable"));
  const [first] = (await bob.receive({ wait_ms: 30_000 })).messages;
  await Promise.all([hub.restart(), proxy.stop(), unanswered]);

  const retried = await hub.client({ agent: "alice" }).send(message);
  expect(retried).toMatchObject({ msg_group: first?.msg_group, duplicate: true });
  expect(await drain(bob)).toEqual(["once"]);
});

test("after a kill what was acknowledged stays so, and what was only read comes again", async () => {
  const hub = await runHub();
  const bob = hub.client({ agent: "bob", retryMs: 10_000 });
  await sendAll(hub.client(), { to: "bob" }, range(6));
  await bob.ack({ cursor: (await bob.receive({ limit: 2 })).cursor });
  await hub.restart();
  const second = await bob.receive({ limit: 2 });
  expect(payloads(second)).toEqual([2, 3]);
  await bob.receive({ since: second.cursor });
  await hub.restart();
  expect(payloads(await bob.receive())).toEqual([4, 5]);
});

test("on SIGTERM the hub answers those who wait, keeps what it accepted, and exits with 0", async () => {
  const hub = await runHub();
  const load = await startLoad({ sites: [hub] });
  const waits = (["stream", "http"] as const).map((transport) =>
    hub.client({ transport, agent: transport }).receive({ wait_ms: 60_000 }),
  );
  const owner = hub.client();
  const names = async () => (await owner.roster()).roster.map(({ agent_id }) => agent_id);
  await expect.poll(names, { timeout: 30_000 }).toEqual(expect.arrayContaining(["stream", "http"]));
  await load.more("accepted", 200);

  expect(await hub.kill("SIGTERM")).toBe(0);
  expect((await Promise.all(waits)).map(payloads)).toEqual([[], []]);
  await hub.restart();
  await load.verify();
});

test("after the hub's data is wiped, an old cursor and an old key hide no new message", async () => {
  const hub = await runHub();
  const [alice, bob] = [hub.client({ agent: "alice", retryMs: 10_000 }), hub.client({ agent: "bob", retryMs: 10_000 })];
  const sendFive = (age: string) =>
    Promise.all(range(5).map((n) => alice.send({ to: "bob", payload: age + n, idempotency_key: `k${n}` })));
  await sendFive("old");
  const { cursor } = await bob.receive();
  await hub.kill();
  for (const file of ["hub.db", "hub.db-wal"]) rmSync(join(hub.home, file));
  await hub.restart();

  await sendFive("new");
  expect(payloads(await bob.receive({ since: cursor }))).toEqual(range(5).map((n) => `new${n}`));
});

test("after a restore from a backup, a later cursor hides neither restored nor new messages", async () => {
  const hub = await runHub({ config: { limits: { mailbox_messages: 4 } } });
  const [alice, bob] = [hub.client({ agent: "alice", retryMs: 10_000 }), hub.client({ agent: "bob", retryMs: 10_000 })];
  const backup = tempFolder();
  await bob.subscribe({ topic: "news" });
  await sendAll(alice, { to: "bob" }, ["backed up"]);
  await hub.kill();
  cpSync(hub.home, backup, { recursive: true });
  await hub.restart();
  await sendAll(alice, { to: "bob" }, ["forgotten", "forgotten"]);
  await sendAll(alice, { topic: "news" }, range(7));
  const { cursor } = await bob.receive();
  await hub.kill();
  cpSync(backup, hub.home, { recursive: true });
  await hub.restart();

  await sendAll(alice, { to: "bob" }, ["new", "newer"]);
  await sendAll(alice, { topic: "news" }, range(6));
  const batch = await bob.receive({ since: cursor });
  expect(payloads(batch)).toEqual(["backed up", "new", "newer", 0, 1, 2, 3]);
  expect(batch.missed).toBe(2);
});

test("a record that rots on the disk becomes a dead letter, and the mailbox moves on", async () => {
  const hub = await runHub();
  await sendAll(hub.client(), { to: "bob" }, ["before", "will rot", "after"]);
  await hub.kill("SIGTERM");
  const file = join(hub.home, "log", readdirSync(join(hub.home, "log"))[0] ?? "");
  writeFileSync(file, readFileSync(file, "latin1").replaceAll("will rot", "went bad"), "latin1");
  await hub.restart();

  expect(await drain(hub.client({ agent: "bob" }))).toEqual(["before", "after"]);
  const { dead_letters } = await hub.client().call("read_dlq", {});
  expect(dead_letters).toMatchObject([{ reason: "undecodable", raw: expect.stringContaining("went bad") }]);
});

test("a redrive that is cut short by a kill, and repeated, returns each message once", async () => {
  const letters = 1000;
  const hub = await runHub();
  const [owner, bob] = [hub.client({ retryMs: 10_000 }), hub.client({ agent: "bob", retryMs: 10_000 })];
  const sent = await sendAll(owner, { to: "bob" }, range(letters));
  await Promise.all(sent.map(({ msg_group }) => bob.call("reject", { msg_group, reason: "not now" })));
  const firstBack = bob.receive({ wait_ms: 30_000 });
  const redrive = owner.call("redrive", { all: true });
  await firstBack;
  await hub.restart();

  await redrive;
  await owner.call("redrive", { all: true });
  expect(await drain(bob)).toEqual(range(letters));
});

test("the log holds no token and no payload, at its most talkative and when calls go wrong", async () => {
  const hub = await runHub({ env: { AGENT_BUS_LOG_LEVEL: "debug" } });
  const owner = hub.client();
  const { token } = await owner.call("create_token", { name: "bob" });
  const bob = hub.client({ token });
  const secret = "a-secret-payload";
  const { msg_group } = await owner.send({ to: "bob", payload: secret, meta: { secret } });
  await bob.call("reject", { msg_group, reason: secret });
  await owner.call("redrive", { all: true });
  const bodies = [`{"action":"send","to":"bob","payload":${secret}}`, `{"action":{"payload":"${secret}"}}`];
  for (const bearer of [token, `${token}x`]) {
    for (const body of bodies) {
      await fetch(`${hub.url}/graph/bus?t=${token}`, {
        method: "POST",
        body,
        headers: { authorization: `Bearer ${bearer}` },
      });
    }
  }
  await hub.kill("SIGTERM");

  expect(hub.log).toContain("filed a dead letter");
  for (const hidden of [secret, ...[token, hub.ownerToken].map((jwt) => jwt.split(".")[2])]) {
    expect(hub.log).not.toContain(hidden);
  }
});

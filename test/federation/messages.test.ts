import { RawJson } from "@agentbus/client";
import { DAY } from "@agentbus/protocol";
import { describe, expect, it } from "vitest";
import { drain, eventually, payloads, range, refusal, sendAll } from "../behaviour/steps.ts";
import {
  COMMONS,
  link,
  linkBecomes,
  linkStatus,
  proxyTo,
  settled,
  startHubs,
  startMeshHub,
  startPair,
  subscriber,
  take,
} from "./mesh.ts";

const news = { topic: "news.today", ...COMMONS };

describe("messages across a link", () => {
  it("carries a commons topic message whole, under its own id, and keeps a private one home", async () => {
    const { berlin, paris } = await startPair();
    const [alice, reader] = [await berlin.agent("alice"), await subscriber(paris)];
    await alice.send({ topic: "news.today", payload: "private" });
    const { msg_group } = await alice.send({
      ...news,
      payload: new RawJson('{"n": 9007199254740993}'),
      meta: { a: 1 },
    });
    await settled(berlin);
    const { text, json } = await paris.post({ action: "receive", agent_id: "reader" });
    expect(json.messages).toMatchObject([
      { msg_group, sender: "alice@berlin", ...news, federated_from: ["berlin"], meta: { a: 1 } },
    ]);
    expect(text).toContain('"payload":{"n": 9007199254740993}');
    expect((await reader.call("read", { msg_group })).message).toMatchObject({ sender: "alice@berlin" });
  });

  it("carries a question to name@hub, and its answer back", async () => {
    const { berlin, paris } = await startPair();
    const [alice, bob] = [await berlin.agent("alice"), await paris.agent("bob")];
    const answer = alice.ask({ to: "Bob@Paris", payload: "ready?", ...COMMONS });
    const [question] = await take(bob);
    expect(question).toMatchObject({ sender: "alice@berlin", to: "bob" });
    await bob.reply(question as never, "yes");
    expect(await answer).toMatchObject({ sender: "bob@paris", payload: "yes", thread: question?.msg_group });
  });

  it("refuses a private message to another hub, and one to a hub that no link leads to", async () => {
    const alice = await (await startPair()).berlin.agent("alice");
    await expect(alice.send({ to: "bob@paris", payload: 1 })).rejects.toMatchObject(
      refusal("not_commons", 'set scope to "commons"'),
    );
    await expect(alice.send({ to: "bob@rome", payload: 1, ...COMMONS })).rejects.toMatchObject(refusal("unknown_hub"));
  });

  it("replays a federated topic to a late subscriber", async () => {
    const { berlin, paris } = await startPair();
    await sendAll(await berlin.agent("alice"), news, range(3));
    await settled(berlin);
    const late = await paris.agent("late");
    await late.subscribe({ topic: "news.>", replay_recent: true });
    expect(await drain(late)).toEqual(range(3));
  });

  it("sends what is exported and takes what is imported, with a bounded number of dead letters", async () => {
    const { berlin, paris } = await startPair({ export: ["news.>", "ads.>"] }, { import: ["news.>"] });
    const [alice, reader] = [await berlin.agent("alice"), await subscriber(paris)];
    await alice.send({ topic: "builds.done", payload: "not exported", ...COMMONS });
    await sendAll(alice, { topic: "ads.shoes", ...COMMONS }, range(150));
    await alice.send({ ...news, payload: "wanted" });
    await settled(berlin);
    expect(await drain(reader)).toEqual(["wanted"]);
    expect(await linkStatus(berlin, "paris")).toMatchObject({ state: "up", filtered: 150 });
    const { counts, dead_letters } = await berlin.owner.call("read_dlq", {});
    expect(counts).toEqual({ peer_refused: 100 });
    expect(dead_letters[0]?.detail).toMatch(/does not import "ads.shoes".*narrow export/);
    expect(await drain(alice)).toEqual([]);
  });

  it("keeps tenants apart, and carries only those that both ends link", async () => {
    const { berlin, paris } = await startPair({ tenants: ["default", "red", "blue"] }, { tenants: ["default", "red"] });
    const tenants = ["default", "red", "blue", "green"];
    const readers = tenants.map((tenant) => paris.client({ tenant, agent: "reader" }));
    await Promise.all(readers.map((reader) => reader.subscribe({ topic: ">" })));
    for (const tenant of tenants) await berlin.client({ tenant, agent: "alice" }).send({ ...news, payload: tenant });
    await settled(berlin);
    expect(await Promise.all(readers.map(drain))).toEqual([["default"], ["red"], [], []]);
  });
});

describe("a message that the far hub does not take", () => {
  const allow = { action: "*", effect: "allow" };

  async function pairWith(options: Parameters<typeof startMeshHub>[1]) {
    const [berlin, paris] = await Promise.all([startMeshHub("berlin"), startMeshHub("paris", options)]);
    link(berlin, paris);
    return { berlin, paris, alice: await berlin.agent("alice"), bob: await paris.agent("bob") };
  }

  it("is told to its sender, blocks nothing, and can be redriven", async () => {
    const deny = { action: "bus.send", agent: "*@berlin", to: "boss", effect: "deny" };
    const { berlin, paris, alice, bob } = await pairWith({ rules: [deny, allow] });
    const notice = await alice.ask({ to: "boss@paris", payload: "a raise?", ...COMMONS });
    expect(notice).toMatchObject({
      sender: "agentbus",
      meta: { kind: "undelivered" },
      payload: {
        to: "boss@paris",
        hub: "paris",
        reason: "peer_refused",
        detail: expect.stringMatching("policy_denied"),
      },
    });
    await alice.send({ to: "bob@paris", payload: "next", ...COMMONS });
    expect(await take(bob)).toMatchObject([{ payload: "next" }]);

    paris.setRules([allow]);
    expect(await berlin.owner.call("redrive", { reason: "peer_refused" })).toMatchObject({ count: 1 });
    expect(await take(await paris.agent("boss"))).toMatchObject([{ msg_group: notice.reply_to, replayed: true }]);
  });

  it("is refused if its mailbox is full, so that other agents' mail goes on", async () => {
    const { berlin, alice, bob } = await pairWith({ config: { limits: { mailbox_messages: 2 } } });
    await Promise.all([
      sendAll(alice, { to: "away@paris", ...COMMONS }, range(3)),
      alice.send({ to: "bob@paris", payload: "hi", ...COMMONS }),
    ]);
    expect(await take(bob)).toMatchObject([{ payload: "hi" }]);
    await settled(berlin);
    expect(await drain(alice)).toMatchObject([{ detail: expect.stringMatching("mailbox_full") }]);
  });

  it("pauses the link at a rate limit, and nothing overtakes it", async () => {
    const limit = { action: "bus.send", topic: "slow", effect: "allow", rate: "2/s" };
    const { berlin, paris, alice } = await pairWith({ rules: [limit, allow] });
    const reader = await subscriber(paris);
    await Promise.all([sendAll(alice, { topic: "slow", ...COMMONS }, range(3)), alice.send({ ...news, payload: 3 })]);
    await linkBecomes(berlin, "paris", {
      state: "paused",
      backlog: 2,
      last_error: { message: expect.stringMatching("rate_limited") },
    });
    expect(payloads(await reader.receive())).toEqual([0, 1]);
    paris.clock.advance(1000);
    await linkBecomes(berlin, "paris", { state: "up", backlog: 0 });
    expect(await drain(reader)).toEqual(range(4));
  });

  it("splits a batch that is too large for the peer, and returns only a message that cannot fit", async () => {
    const { berlin, paris, alice } = await pairWith({ config: { limits: { request_bytes: 20_000 } } });
    const reader = await subscriber(paris);
    const fitting = range(40).map((index) => `${index}`.padEnd(2000));
    await sendAll(alice, news, [...fitting.slice(0, 20), "x".repeat(30_000), ...fitting.slice(20)]);
    await settled(berlin);
    expect(await drain(reader)).toEqual(fitting);
    expect(await drain(alice)).toMatchObject([{ topic: "news.today", detail: expect.stringMatching("too_large") }]);
  });

  it("becomes a dead letter after an outage of over a week, while younger ones catch up", async () => {
    const [berlin, paris] = await startHubs("berlin", "paris");
    const proxy = await proxyTo(paris);
    proxy.refuse();
    link(berlin, paris, { url: proxy.url });
    const [alice, bob] = [await berlin.agent("alice"), await paris.agent("bob")];
    const pass = (ms: number) => Promise.all([berlin.pass(ms), paris.pass(ms)]);
    const old = await alice.send({ to: "bob@paris", payload: "old", ...COMMONS });
    await pass(2 * DAY);
    await alice.send({ to: "bob@paris", payload: "young", ...COMMONS });
    expect(await linkStatus(berlin, "paris")).toMatchObject({ state: "down", backlog: 2, oldest_age_ms: 2 * DAY });
    await pass(6 * DAY);
    expect(await take(alice)).toMatchObject([{ payload: { undelivered: old.msg_group, reason: "link_expired" } }]);
    proxy.heal();
    expect(await take(bob)).toMatchObject([{ payload: "young" }]);
    await berlin.owner.call("redrive", { reason: "link_expired" });
    expect(await take(bob)).toMatchObject([{ payload: "old" }]);
  });
});

describe("the roster", () => {
  it("shows a peer's commons agents, offline while the link is down", async () => {
    const [berlin, paris] = await startHubs("berlin", "paris");
    const bob = await paris.agent("bob");
    await bob.register({ ...COMMONS, capabilities: ["review"] });
    await (await paris.agent("hermit")).register({ capabilities: ["review"] });
    const proxy = await proxyTo(paris);
    link(berlin, paris, { url: proxy.url });
    const alice = await berlin.agent("alice");
    const shows = (roster: object[]) =>
      eventually(async () => expect((await alice.roster({ capability: "review" })).roster).toMatchObject(roster));

    await shows([{ agent_id: "bob@paris", presence: "online" }]);
    expect(await alice.send({ to: "bob@paris", payload: 1, ...COMMONS })).toMatchObject({ presence: "online" });
    proxy.refuse();
    await shows([{ agent_id: "bob@paris", presence: "offline" }]);
    proxy.heal();
    await shows([{ agent_id: "bob@paris", presence: "online" }]);
    await bob.register({ scope: "private" });
    await shows([]);
  });
});

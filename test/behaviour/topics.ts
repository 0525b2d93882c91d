import { DAY, HOUR, MINUTE } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { drain, payloads, range, reached, refusal, type StartHub, sendAll } from "./steps.ts";

export function topicTests(start: StartHub) {
  test("each subscriber gets one copy however many of its patterns fit, and the sender none", async () => {
    const hub = await start();
    const bus = hub.client();
    const patterns = { ann: ["ci.*.done", "ci.>"], bob: ["ci.*"], cy: ["*.web.*"], dee: ["CI.>"], sender: [">"] };
    for (const [name, topics] of Object.entries(patterns))
      for (const topic of topics) await bus.as(name).subscribe({ topic });
    await hub.restart();
    const { delivered } = await hub.owner.as("sender").send({ topic: "ci.web.done", payload: 1 });
    expect(delivered.sort()).toEqual(["ann", "cy"]);
    await hub.owner.as("cy").call("unsubscribe", { topic: "*.web.*" });
    await hub.owner.as("sender").send({ topic: "ci.web.done", payload: 2 });
    const got = await Promise.all(Object.keys(patterns).map((name) => drain(hub.owner.as(name))));
    expect(got).toEqual([[1, 2], [], [1], [], []]);
  });

  test("a late subscriber starts from now, or replays the last hour less what it was given", async () => {
    const hub = await start();
    const [alice, bob, cy] = [await hub.agent("alice"), await hub.agent("bob"), await hub.agent("cy")];
    expect(await alice.send({ topic: "news.a", payload: "old" })).toMatchObject({ stored: true, delivered: [] });
    hub.clock.advance(2 * HOUR);
    await alice.send({ topic: "news.a", payload: "recent" });
    await bob.subscribe({ topic: "news.b" });
    await alice.send({ topic: "news.b", payload: "given" });
    await cy.subscribe({ topic: "news.>" });
    expect([await drain(bob), await drain(cy)]).toEqual([["given"], []]);

    await Promise.all(range(2).map(() => bob.subscribe({ topic: "news.*", replay_recent: true })));
    expect((await bob.receive()).messages).toMatchObject([{ payload: "recent", replayed: true }]);
    await drain(bob);
    await hub.restart();
    expect(await bob.subscribe({ topic: ">", replay_recent: 3 * 3600 })).toMatchObject({ replayed: 1 });
    expect(await drain(bob)).toEqual(["old"]);
  });

  test("subscribing with a replay in the middle of a flow gives every message once", async () => {
    const hub = await start();
    const [alice, bob] = [await hub.agent("alice"), await hub.agent("bob")];
    let subscribed: Promise<unknown> | undefined;
    await Promise.all(
      range(4).map(async (lane) => {
        for (const n of range(20)) {
          if (lane === 0 && n === 8) subscribed = bob.subscribe({ topic: "flow", replay_recent: true });
          await alice.send({ topic: "flow", payload: lane * 20 + n });
        }
      }),
    );
    await subscribed;
    expect(((await drain(bob)) as number[]).sort((a, b) => a - b)).toEqual(range(80));
  });

  test("behind 199 topic messages of 2 KB, a direct one leads a batch that fits its budget", async () => {
    const hub = await start();
    const [alice, bob] = [await hub.agent("alice"), await hub.agent("bob")];
    await bob.subscribe({ topic: "chatter" });
    await sendAll(
      alice,
      { topic: "chatter" },
      range(199).map((n) => `${n}`.padEnd(2048)),
    );
    await alice.send({ to: "bob", payload: "urgent" });
    const batch = await bob.receive({ max_bytes: 10_000 });
    expect([payloads(batch)[0], batch.messages.length, batch.more]).toEqual(["urgent", 5, true]);
    expect(JSON.stringify(batch.messages).length).toBeLessThan(10_000);
    await bob.ack({ cursor: batch.cursor });
    expect(await drain(bob)).toHaveLength(195);
  });

  test("a flood past the limit spares direct mail, and is reported until that is acknowledged", async () => {
    const hub = await start({ config: { limits: { mailbox_messages: 5 } } });
    const [alice, bob] = [await hub.agent("alice"), await hub.agent("bob")];
    await bob.subscribe({ topic: "flood" });
    await alice.send({ to: "bob", payload: "before" });
    const receipts = await sendAll(alice, { topic: "flood" }, range(20));
    expect(receipts.at(-1)).toMatchObject({ delivered: [], skipped: ["bob"] });
    await alice.send({ to: "bob", payload: "after" });
    await hub.restart();
    await bob.receive();
    const batch = await bob.receive();
    expect([payloads(batch), batch.missed]).toEqual([["before", "after", ...range(5)], 15]);
    await alice.send({ topic: "flood", payload: "one more" });
    const next = await bob.receive({ since: batch.cursor });
    expect([payloads(next), next.missed]).toEqual([[], 1]);
    expect((await bob.receive({ since: next.cursor })).missed).toBeUndefined();
  });

  test("topic mail that is unread for 30 days is reported as missed", async () => {
    const hub = await start();
    const bus = hub.client();
    await bus.as("bob").subscribe({ topic: "news" });
    await sendAll(bus, { topic: "news" }, [1, 2]);
    await hub.pass(29 * DAY);
    await bus.send({ topic: "news", payload: 3 });
    await hub.pass(2 * DAY);
    expect(await bus.as("bob").receive()).toMatchObject({ messages: [{ payload: 3 }], missed: 2 });
  });

  test("a topic wakes only a subscription that asked for it", async () => {
    const hub = await start();
    const [alice, bob] = [await hub.agent("alice"), await hub.agent("bob")];
    await bob.subscribe({ topic: "chatter" });
    await bob.subscribe({ topic: "alarms", wake: true });
    const waiting = bob.call("peek", { wait_ms: 5000 });
    await reached(bob);
    await alice.send({ topic: "chatter", payload: 1 });
    await alice.send({ topic: "alarms", payload: 2 });
    expect(await waiting).toMatchObject({ unread: 2, topic: 2, waking: 1 });
  });

  test("the live feed shows stored and ephemeral messages, consumes nothing, and keeps direct mail private", async () => {
    const hub = await start();
    const [alice, bob, cy] = [await hub.agent("alice"), await hub.agent("bob"), await hub.agent("cy")];
    await cy.subscribe({ topic: "logs.>" });
    const feed = await cy.listen({ topic: "logs.>", direct: true });
    await alice.send({ to: "bob", payload: "private" });
    await alice.send({ topic: "other", payload: "elsewhere" });
    expect(await alice.send({ topic: "logs.a", payload: "live", ephemeral: true })).toMatchObject({ stored: false });
    await alice.send({ topic: "logs.b", payload: "stored" });
    await bob.send({ to: "cy", payload: "mine" });
    const seen = [];
    for await (const item of feed) if ("message" in item && seen.push(item.message.payload) === 3) break;
    expect(seen).toEqual(["live", "stored", "mine"]);
    expect(await drain(cy)).toEqual(["mine", "stored"]);
  });

  test("history filters, pages, and shows each agent only what it may see", async () => {
    const hub = await start();
    const [alice, bob, cy] = [await hub.agent("alice"), await hub.agent("bob"), await hub.agent("cy")];
    const steps = [
      () => alice.send({ to: "bob", payload: "Secret Plan" }),
      () => bob.send({ to: "alice", payload: "agreed", reply_to: ids[0] }),
      () => alice.send({ topic: "news.a", payload: { text: 'say "hi"' } }),
      () => cy.send({ to: "bob", payload: "aside" }),
    ];
    const ids: string[] = [];
    for (const step of steps) {
      ids.push((await step()).msg_group);
      hub.clock.advance(MINUTE);
    }
    await drain(bob);
    await bob.subscribe({ topic: ">", replay_recent: true });
    const found = async (bus: typeof bob, input: object) =>
      (await bus.call("history", input)).messages.map(({ msg_group }) => ids.indexOf(msg_group));
    expect(await found(bob, {})).toEqual([0, 1, 2, 3]);
    expect(await found(cy, {})).toEqual([2, 3]);
    expect(await found(hub.owner, {})).toEqual([0, 1, 2, 3]);
    expect(await found(hub.owner.as("cy"), { with: "alice" })).toEqual([]);
    expect(await found(bob, { with: "alice" })).toEqual([0, 1]);
    expect(await found(bob, { thread: ids[0] })).toEqual([0, 1]);
    expect(await found(bob, { topic: "news.>" })).toEqual([2]);
    expect([await found(bob, { text: "secret plan" }), await found(bob, { text: '"HI"' })]).toEqual([[0], [2]]);
    expect(await found(bob, { limit: 2 })).toEqual([2, 3]);
    expect(await found(bob, { after: ids[0], limit: 2 })).toEqual([1, 2]);
    await expect(cy.call("read", { msg_group: ids[0] ?? "" })).rejects.toMatchObject(refusal("not_found"));
    await hub.pass(DAY);
    expect(await found(bob, {})).toEqual([]);
  });

  test("history finds the latest of a long journal, and pages through one millisecond without a gap", async () => {
    const hub = await start();
    const bus = hub.client();
    const values = range(60).map((n) => `${n}`.padEnd(200_000));
    for (const start of [0, 20, 40]) {
      await sendAll(bus, { topic: "big" }, values.slice(start, start + 20));
      hub.clock.advance(1);
    }
    const numbers = (page: Parameters<typeof payloads>[0]) => payloads(page).map(Number);
    expect(numbers(await bus.call("history", { limit: 3 }))).toEqual([57, 58, 59]);
    expect(numbers(await bus.call("history", { text: '"7 ' }))).toEqual([7]);
    const seen = [];
    for (let page = await bus.call("history", { after: "2020-01-01T00:00:00Z", limit: 15 }); ; ) {
      seen.push(...numbers(page));
      if (!page.more) break;
      page = await bus.call("history", { after: page.messages.at(-1)?.msg_group, limit: 15 });
    }
    expect(seen).toEqual(range(60));
  });
}

import { DAY, HOUR } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { drain, payloads, range, reached, refusal, type StartHub, sendAll } from "./steps.ts";

export function directMailTests(start: StartHub) {
  async function pair(options?: Parameters<StartHub>[0]) {
    const hub = await start(options);
    return { hub, alice: await hub.agent("alice"), bob: await hub.agent("bob") };
  }

  test("a message arrives as it was sent, whatever the case of its recipient's name", async () => {
    const { hub, alice, bob } = await pair();
    await bob.register();
    const payload = { id: 18446744073709551615n, text: 'é "🌍" \\', list: [1.5, null] };
    const sent = await alice.send({ to: "BOB", payload, meta: { kind: "note" } });
    expect(sent).toEqual({ ok: true, msg_group: sent.msg_group, delivered: ["bob"], stored: true, presence: "online" });
    const created = new Date(hub.clock.now()).toISOString();
    expect((await bob.receive()).messages).toEqual([
      {
        msg_group: sent.msg_group,
        sender: "alice",
        to: "bob",
        scope: "private",
        created,
        payload,
        meta: { kind: "note" },
      },
    ]);
  });

  test("reading never consumes: ten messages stay readable until their cursor comes back", async () => {
    const { alice, bob } = await pair();
    await sendAll(alice, { to: "bob" }, range(10));
    const first = await bob.receive({ limit: 4 });
    expect([payloads(first), first.more]).toEqual([range(4), true]);
    expect(payloads(await bob.receive({ since: 0 }))).toEqual(range(10));
    const second = await bob.receive({ since: first.cursor });
    expect([payloads(second), second.more]).toEqual([[4, 5, 6, 7, 8, 9], false]);
    expect(payloads(await bob.receive({ since: first.cursor }))).toEqual([4, 5, 6, 7, 8, 9]);
  });

  test("a cursor acknowledges only what it was given with, also after a restart", async () => {
    const { hub, alice, bob } = await pair();
    const empty = await bob.receive();
    await alice.send({ to: "bob", payload: "one" });
    const { cursor } = await bob.receive({ since: empty.cursor });
    await alice.send({ to: "bob", payload: "two" });
    await hub.restart();
    await bob.ack({ cursor: empty.cursor });
    await bob.ack({ cursor });
    await bob.ack({ cursor });
    expect(payloads(await bob.receive())).toEqual(["two"]);
  });

  test("acknowledged mail does not come back over four restarts", async () => {
    const { hub, alice, bob } = await pair();
    await sendAll(alice, { to: "bob" }, range(5));
    expect(await drain(bob)).toEqual(range(5));
    for (const _ of range(4)) {
      await hub.restart();
      expect(payloads(await hub.owner.as("bob").receive())).toEqual([]);
    }
  });

  test("another agent's cursor, or a mangled one, is refused and loses nothing", async () => {
    const { alice, bob } = await pair();
    await sendAll(alice, { to: "bob" }, [1]);
    await sendAll(bob, { to: "alice" }, [2]);
    const { cursor } = await bob.receive();
    await expect(alice.receive({ since: cursor })).rejects.toMatchObject(refusal("invalid_cursor", '"alice"'));
    await expect(bob.ack({ cursor: cursor.slice(0, -1) })).rejects.toMatchObject(refusal("invalid_cursor"));
    expect([await drain(alice), await drain(bob)]).toEqual([[2], [1]]);
  });

  test("an agent that is offline for weeks finds all its mail, in order, and none of it dead", async () => {
    const { hub, alice, bob } = await pair();
    await bob.register();
    await hub.pass(HOUR);
    const receipts = await sendAll(alice, { to: "bob" }, range(700));
    expect(receipts[0]?.presence).toBe("offline");
    for (const _ of range(25)) await bob.receive({ limit: 1 });
    await hub.pass(20 * DAY);
    expect(await drain(bob)).toEqual(range(700));
    expect((await hub.owner.call("read_dlq", {})).dead_letters).toEqual([]);
  });

  test("a wait ends when mail comes, or empty when its time is up", async () => {
    const { hub, alice, bob } = await pair();
    const waiting = bob.receive({ wait_ms: 5000 });
    await reached(bob);
    await alice.send({ to: "bob", payload: "hi" });
    const { cursor, messages } = await waiting;
    expect(messages).toHaveLength(1);
    await bob.ack({ cursor });
    const idle = bob.receive({ wait_ms: 10 * HOUR });
    await reached(bob);
    hub.clock.advance(60_000);
    expect(payloads(await idle)).toEqual([]);
  });

  test("mail for an unknown name is stored, with a guess at who was meant", async () => {
    const { hub, alice } = await pair();
    await (await hub.agent("reviewer")).register();
    const sent = await alice.send({ to: "reveiwer", payload: 1 });
    expect(sent).toMatchObject({ stored: true, presence: "unknown", did_you_mean: ["reviewer"] });
    await hub.pass(HOUR);
    expect(await drain(await hub.agent("reveiwer"))).toEqual([1]);
  });

  test("one key gives one message, for racing calls and across a restart, for a day", async () => {
    const { hub, alice, bob } = await pair();
    const send = { to: "bob", payload: "once", idempotency_key: "k" };
    const racing = await Promise.all(range(5).map(() => alice.send(send)));
    await hub.restart();
    const receipts = [...racing, await alice.send(send)];
    expect(new Set(receipts.map(({ msg_group }) => msg_group)).size).toBe(1);
    expect(receipts.map(({ duplicate }) => duplicate)).toEqual([undefined, true, true, true, true, true]);
    expect(receipts.at(-1)?.delivered).toEqual(["bob"]);
    await expect(alice.send({ ...send, payload: "other" })).rejects.toMatchObject(refusal("conflict", '"k"'));
    await bob.send({ ...send, payload: "bob's own key" });
    await hub.pass(DAY);
    await alice.send(send);
    expect(await drain(bob)).toEqual(["once", "bob's own key", "once"]);
  });

  test("a full mailbox refuses the send, even within one batch, and takes it once there is room", async () => {
    const { alice, bob } = await pair({ config: { limits: { mailbox_messages: 3 } } });
    const send = (payload: number) => alice.send({ to: "bob", payload, idempotency_key: `k${payload}` });
    const outcomes = await Promise.allSettled(range(4).map(send));
    expect(outcomes[3]).toMatchObject({ reason: { ...refusal("mailbox_full", '"bob"'), retryAfterMs: 1000 } });
    expect(await drain(bob)).toEqual([0, 1, 2]);
    await send(3);
    expect(await drain(bob)).toEqual([3]);
  });

  test("the largest payload fits any batch alone, is readable in pages, and blocks nothing", async () => {
    const { alice, bob } = await pair();
    const large = "🌍".repeat((512 * 1024 - 4) / 4);
    const [sent] = await sendAll(alice, { to: "bob" }, [large, "small"]);
    const first = await bob.receive({ max_bytes: 1000 });
    expect([payloads(first), first.more]).toEqual([[large], true]);
    expect(payloads(await bob.receive({ since: first.cursor, max_bytes: 1000 }))).toEqual(["small"]);
    let text = "";
    for (let offset: number | undefined = 0; offset !== undefined; ) {
      const part = await bob.call("read", { msg_group: sent?.msg_group ?? "", offset, max_bytes: 100_000 });
      expect(part.message.payload).toBeUndefined();
      [text, offset] = [text + part.page, part.next_offset];
    }
    expect(JSON.parse(text)).toBe(large);
  });

  test("the sender sees that its message is unread and since when, also past the journal", async () => {
    const { hub, alice, bob } = await pair();
    const since = new Date(hub.clock.now()).toISOString();
    const [first, second] = await sendAll(alice, { to: "bob" }, [1, 2]);
    const trace = async (sent = first) => (await alice.call("trace", { msg_group: sent?.msg_group ?? "" })).recipients;
    const unread = [{ recipient: "bob", kind: "agent", state: "unread", unread: true, since }];
    const { cursor } = await bob.receive({ limit: 1 });
    expect(await trace()).toEqual(unread);
    await bob.ack({ cursor });
    expect(await trace()).toMatchObject([{ state: "acknowledged", unread: false }]);
    await hub.pass(3 * DAY);
    expect(await trace(second)).toEqual(unread);
    await expect(bob.call("trace", { msg_group: second?.msg_group ?? "" })).rejects.toMatchObject(refusal("forbidden"));
  });

  test("replies form a thread, take the scope of what they answer, and keep their place in the order", async () => {
    const { hub, alice, bob } = await pair();
    const question = await alice.send({ to: "bob", payload: "?", scope: "commons" });
    const answer = await bob.send({ to: "alice", payload: "!", reply_to: question.msg_group });
    await hub.restart();
    await Promise.all([
      alice.send({ to: "bob", payload: "thanks", reply_to: answer.msg_group }),
      alice.send({ to: "bob", payload: "bye" }),
    ]);
    expect((await bob.receive()).messages.slice(1)).toMatchObject([
      { payload: "thanks", reply_to: answer.msg_group, thread: question.msg_group, scope: "commons" },
      { payload: "bye", scope: "private" },
    ]);
  });

  test("peek counts and names without consuming, and quiet mail does not end its wait", async () => {
    const { hub, alice, bob } = await pair();
    const waiting = bob.call("peek", { wait_ms: 5000 });
    await reached(bob);
    await alice.send({ to: "bob", payload: "fyi", quiet: true });
    const { cursor } = await bob.receive();
    await (await hub.agent("cy")).send({ to: "bob", payload: "wake up" });
    expect(await waiting).toEqual({ ok: true, unread: 2, direct: 2, topic: 0, waking: 1, senders: ["alice", "cy"] });
    expect(await bob.call("peek", { after: cursor })).toMatchObject({ unread: 1, senders: ["cy"] });
    expect(await drain(bob)).toEqual(["fyi", "wake up"]);
  });

  test("peek finds the reply to a question even once it is acknowledged, and only from who was asked", async () => {
    const { hub, alice, bob } = await pair();
    const { msg_group } = await alice.send({ to: "bob", payload: "?" });
    await (await hub.agent("mallory")).send({ to: "alice", payload: "forged", reply_to: msg_group });
    expect((await alice.call("peek", { reply_to: msg_group })).reply).toBeUndefined();
    await bob.send({ to: "alice", payload: "real", reply_to: msg_group });
    await drain(alice);
    expect((await alice.call("peek", { reply_to: msg_group })).reply?.payload).toBe("real");
  });

  test("nothing crosses a tenant boundary", async () => {
    const { hub, alice, bob } = await pair();
    const other = await hub.agent("bob", { tenant: "acme" });
    await other.subscribe({ topic: ">" });
    const { msg_group } = await alice.send({ to: "bob", payload: "direct" });
    await alice.send({ topic: "news", payload: "topic" });
    expect([await drain(other), payloads(await other.call("history", {}))]).toEqual([[], []]);
    await expect(other.call("read", { msg_group })).rejects.toMatchObject(refusal("not_found"));
    await expect(other.receive({ tenant: "default" })).rejects.toMatchObject(refusal("forbidden"));
    expect((await other.roster()).roster.map(({ agent_id }) => agent_id)).toEqual(["bob"]);
    expect(await drain(bob)).toEqual(["direct"]);
  });

  test("a tenant is held to its limits on mailboxes, subscriptions and bytes", async () => {
    const limits = { tenant_mailboxes: 2, tenant_subscriptions: 1, tenant_bytes_per_day: "10KiB" };
    const { hub, alice } = await pair({ config: { limits } });
    await Promise.all(["a", "b"].map((to) => alice.send({ to, payload: 1 })));
    await expect(alice.send({ to: "c", payload: 1 })).rejects.toMatchObject(
      refusal("mailbox_full", "tenant_mailboxes"),
    );
    await alice.subscribe({ topic: "x" });
    await expect(alice.subscribe({ topic: "y" })).rejects.toMatchObject(refusal("too_large", "tenant_subscriptions"));
    const large = { to: "a", payload: "x".repeat(6000) };
    await alice.send(large);
    await expect(alice.send(large)).rejects.toMatchObject(refusal("rate_limited", "tenant_bytes_per_day"));
    await hub.owner.send({ ...large, tenant: "acme" });
    await hub.pass(DAY);
    await alice.send(large);
  });
}

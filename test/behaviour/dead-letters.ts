import { DAY, HOUR, randomTag } from "@agentbus/protocol";
import { mailbox } from "@agentbus/storage";
import { expect, test } from "vitest";
import { drain, payloads, range, refusal, type StartHub, sendAll } from "./steps.ts";

export function deadLetterTests(start: StartHub) {
  /** Bob has rejected each of these payloads. */
  async function withRejected(values: unknown[], options?: Parameters<StartHub>[0]) {
    const hub = await start(options);
    const bob = await hub.agent("bob");
    const reject = async (more: unknown[]) => {
      for (const { msg_group } of await sendAll(hub.client(), { to: "bob" }, more)) {
        await bob.call("reject", { msg_group, reason: "cannot parse" });
      }
    };
    await reject(values);
    const letters = async (input = {}) => (await hub.owner.call("read_dlq", input)).dead_letters;
    return { hub, bob, reject, letters };
  }

  test("a rejected message leaves from the middle of its mailbox, for good", async () => {
    const { hub, bob, letters } = await withRejected([]);
    const [, second] = await sendAll(hub.client(), { to: "bob" }, [1, 2, 3]);
    const reject = { msg_group: second?.msg_group ?? "", reason: "not for me" };
    await bob.call("reject", reject);
    await bob.call("reject", reject);
    await hub.restart();
    expect(await bob.receive({ limit: 2 })).toMatchObject({ messages: [{ payload: 1 }, { payload: 3 }], more: false });
    expect(await letters()).toMatchObject([
      { reason: "rejected", detail: "not for me", recipient: "bob", message: { payload: 2 } },
    ]);
    expect(await hub.owner.call("stats", {})).toMatchObject({
      mailboxes: [{ name: "bob", depth: 2 }],
      dead_letters: 1,
    });
    const { recipients } = await hub.owner.call("trace", { msg_group: reject.msg_group });
    expect(recipients).toMatchObject([{ state: "dead_letter", reason: "rejected: not for me" }]);
    expect(await drain(bob)).toEqual([1, 3]);
    await expect(hub.owner.as("cy").call("reject", reject)).rejects.toMatchObject(refusal("not_found"));
  });

  test("the cursor of a batch still works after its last message is rejected", async () => {
    const { hub, bob } = await withRejected([]);
    await sendAll(hub.client(), { to: "bob" }, [1, 2, 3]);
    const { messages, cursor } = await bob.receive({ limit: 2 });
    await bob.call("reject", { msg_group: messages[1]?.msg_group ?? "", reason: "no" });
    expect(payloads(await bob.receive({ since: cursor }))).toEqual([3]);
  });

  test("a redrive returns a topic message to the one who rejected it, once", async () => {
    const { hub, bob, letters } = await withRejected([]);
    const cy = await hub.agent("cy");
    await Promise.all([bob, cy].map((bus) => bus.subscribe({ topic: "news" })));
    const { msg_group } = await hub.owner.send({ topic: "news", payload: "story" });
    await bob.call("reject", { msg_group, reason: "later" });
    expect([await drain(bob), await drain(cy)]).toEqual([[], ["story"]]);
    const counts = await Promise.all(range(2).map(() => hub.owner.call("redrive", { all: true })));
    expect(counts.map(({ count }) => count).sort()).toEqual([0, 1]);
    const { recipients } = await hub.owner.call("trace", { msg_group });
    expect(recipients).toContainEqual(expect.objectContaining({ recipient: "bob", state: "unread" }));
    expect([await drain(bob), await drain(cy), await letters()]).toEqual([["story"], [], []]);
  });

  test("an undecodable record becomes a dead letter, and neither reaches nor blocks the reader", async () => {
    const { hub, bob, letters } = await withRejected([]);
    const plant = (body: string) => {
      const target = {
        tenant: "default",
        kind: "direct",
        target: "bob",
        mailboxes: [mailbox("default", "direct", "bob")],
      } as const;
      return hub.engine.context.storage.commit({
        records: [{ ...target, stamp: randomTag(), time: hub.clock.now(), body }],
      });
    };
    await plant('"at the head"');
    expect(payloads(await bob.receive())).toEqual([]);
    await hub.owner.send({ to: "bob", payload: 1 });
    await plant('"in the middle"');
    await hub.owner.send({ to: "bob", payload: 2 });
    expect([payloads(await bob.receive()), await drain(bob)]).toEqual([
      [1, 2],
      [1, 2],
    ]);
    expect(await letters()).toMatchObject([
      { reason: "undecodable", raw: '"at the head"' },
      { raw: '"in the middle"' },
    ]);
    const { count, failed } = await hub.owner.call("redrive", { all: true });
    expect([count, failed.length]).toEqual([0, 2]);
    expect(await hub.owner.call("discard", { reason: "undecodable" })).toMatchObject({ count: 2 });
  });

  test("direct mail unread for 30 days becomes a dead letter, which lasts 30 more", async () => {
    const { hub, letters } = await withRejected([]);
    await sendAll(hub.client(), { to: "gone" }, [1, 2]);
    await hub.pass(30 * DAY - HOUR);
    expect(await hub.owner.call("stats", {})).toMatchObject({
      mailboxes: [{ depth: 2, oldest_age_ms: 30 * DAY - HOUR }],
    });
    await hub.pass(2 * HOUR);
    const [first] = await letters({ reason: "expired" });
    await hub.owner.call("redrive", { ids: [first?.id ?? ""] });
    await hub.pass(DAY);
    expect([await drain(hub.owner.as("gone")), (await letters()).length]).toEqual([[1], 1]);
    await hub.pass(30 * DAY);
    expect(await letters()).toEqual([]);
  });

  test("dead letters are filtered, counted and paged", async () => {
    const { hub, letters } = await withRejected(["Apple", "banana", "apple pie"]);
    const first = await hub.owner.call("read_dlq", { limit: 2 });
    expect([first.dead_letters.length, first.counts]).toEqual([2, { rejected: 3 }]);
    const rest = await hub.owner.call("read_dlq", { after: first.next });
    expect([rest.dead_letters[0]?.message?.payload, rest.next]).toEqual(["apple pie", undefined]);
    expect(await letters({ text: "APPLE" })).toHaveLength(2);
    expect([
      await letters({ recipient: "cy" }),
      await letters({ reason: "expired" }),
      await letters({ tenant: "acme" }),
    ]).toEqual([[], [], []]);
  });

  test("a dry run changes nothing, and its up_to spares what came later", async () => {
    const { hub, reject, letters } = await withRejected(["seen"]);
    await expect(hub.owner.call("discard", {})).rejects.toMatchObject(refusal("invalid_request", "all: true"));
    const { count, up_to } = await hub.owner.call("discard", { all: true, dry_run: true });
    await reject(["later"]);
    expect([count, (await hub.owner.call("discard", { all: true, up_to })).count]).toEqual([1, 1]);
    expect(await letters()).toMatchObject([{ message: { payload: "later" } }]);
  });

  test("a letter whose mailbox is full stays, and can be redriven later", async () => {
    const { hub, bob } = await withRejected([1, 2], { config: { limits: { mailbox_messages: 2 } } });
    await hub.owner.send({ to: "bob", payload: 3 });
    const { count, failed } = await hub.owner.call("redrive", { all: true });
    expect([count, failed]).toEqual([1, [{ id: expect.any(String), error: expect.stringContaining("limit of 2") }]]);
    expect(await drain(bob)).toEqual([3, 1]);
    await hub.owner.call("redrive", { all: true });
    expect(await drain(bob)).toEqual([2]);
  });
}

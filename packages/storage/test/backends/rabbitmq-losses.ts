import { DAY, HOUR, MIB, MINUTE } from "@agentbus/protocol";
import type { GetMessage, Message } from "amqplib";
import { expect, test, vi } from "vitest";
import type { RabbitMqBroker } from "../../../../test/brokers/index.ts";
import type { FaultProxy } from "../../../../test/support/fault-proxy.ts";
import { decodeBatch } from "../../src/broker/batch.ts";
import { BusLogUnavailable, deadMailbox } from "../../src/index.ts";
import { routingKey } from "../../src/rabbitmq/topology.ts";
import { ALL, contentOf, direct, type Fixture, openFixture, topic } from "../conformance/fixture.ts";
import { atBroker, queueOf, rabbitSubject, range, recovered } from "./rabbitmq-subject.ts";

const bob = direct("bob");

/** Makes the next start one after a crash, which finds no counts of the queues. */
async function reopenAsAfterCrash(fixture: Fixture, whileDown?: () => Promise<unknown>) {
  const { state } = fixture.storage;
  const write = state.write.bind(state);
  state.write = (writes) => write(writes.filter(({ key }) => !key.endsWith("log/rabbitmq/counts")));
  await fixture.reopen(whileDown);
}

/** What the log does when the network, the broker's operator or its own memory limit gets in the way. */
export function lossTests(broker: () => RabbitMqBroker) {
  const subject = rabbitSubject(broker);
  const proxy = () => broker().proxy as FaultProxy;
  const deleteQueue = (fixture: Fixture) => atBroker(broker(), (channel) => channel.deleteQueue(queueOf(fixture, bob)));

  test("a queue deleted while the hub was disconnected takes sends again, behind a gap for what it held", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1, 2);
    proxy().refuse();
    await vi.waitFor(() => expect(fixture.log.outage).toBeDefined(), { timeout: 20_000 });
    await deleteQueue(fixture).finally(() => proxy().heal());
    await recovered(fixture);
    await fixture.append([bob], 3);
    const entries = await fixture.log.read(bob, ALL);
    expect(entries).toHaveLength(2);
    expect(entries).toContainEqual(expect.objectContaining({ type: "gap", count: 2 }));
    expect(entries).toContainEqual(expect.objectContaining({ body: "3" }));
    await fixture.reopen();
    expect((await fixture.log.read(bob, ALL)).map(({ stamp }) => stamp)).toEqual(entries.map(({ stamp }) => stamp));
    await fixture.ack(bob, 2);
    await fixture.reopen();
    expect([await fixture.values(bob), fixture.log.depth(bob)]).toEqual([[], 0]);
  });

  test("a queue deleted after the hub crashed shows as a gap, and one that was left keeps its depth", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1);
    await fixture.append([direct("ann")], 1, 2);
    await reopenAsAfterCrash(fixture, () => deleteQueue(fixture));
    await fixture.append([bob], 2);
    expect([await fixture.values(bob), fixture.log.depth(direct("ann"))]).toEqual([["gap", 2], 2]);
  });

  test.each(["read before", "never read"])("a queue deleted under a running hub, %s, shows as a gap", async (kind) => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1);
    if (kind === "read before") await fixture.values(bob);
    await deleteQueue(fixture);
    await vi.waitFor(async () => expect(await fixture.values(bob)).toEqual(["gap"]), { timeout: 20_000 });
    await fixture.append([bob], 2);
    expect(await fixture.values(bob)).toEqual(["gap", 2]);
  });

  test("a queue purged while the hub was stopped shows as a gap of the right size", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1, 2, 3);
    await fixture.reopen(() => atBroker(broker(), (channel) => channel.purgeQueue(queueOf(fixture, bob))));
    expect(await fixture.log.read(bob, ALL)).toMatchObject([{ type: "gap", count: 3 }]);
  });

  test("order holds although the broker returns deliveries out of order", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], ...range(300));
    await fixture.values(bob);
    // Looking at a message, as the management page does, moves it behind the others that were returned.
    await fixture.reopen(() => atBroker(broker(), (channel) => channel.get(queueOf(fixture, bob))));
    await fixture.ack(bob, 1);
    expect(await fixture.values(bob)).toEqual(range(300).slice(1));
  });

  test("a message survives more than the default 20 redeliveries, and its first position still acks it", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1, 2);
    const [first] = await fixture.log.read(bob, ALL);
    for (const _ of range(25)) {
      fixture.clock.advance(11 * MINUTE);
      await fixture.log.trim(0);
      expect(await fixture.values(bob)).toEqual([1, 2]);
    }
    await fixture.log.ack(bob, first?.position);
    await fixture.reopen(async () => {
      const message = (await atBroker(broker(), (channel) => channel.get(queueOf(fixture, bob)))) as GetMessage;
      expect(message.properties.headers?.["x-delivery-count"]).toBeGreaterThan(20);
    });
    expect(await fixture.values(bob)).toEqual([2]);
  });

  test("thousands of acks on queues that share channels all hold across a restart", async () => {
    const fixture = await openFixture(subject);
    const readers = range(10).map((n) => topic(`r${n}`));
    await fixture.append(readers, ...range(400));
    await Promise.all(readers.map((reader) => fixture.ack(reader, 399)));
    await fixture.reopen();
    expect(await Promise.all(readers.map(fixture.values))).toEqual(readers.map(() => [399]));
  });

  test("a mailbox too large for memory is paged, read again from its head and drained in order", async () => {
    const { append, log } = await openFixture(subject);
    await append([bob], ...range(90).map((n) => [n, "x".repeat(MIB / 2)]));
    const page = (after?: unknown) => log.read(bob, { after, limit: 500, maxBytes: 4 * MIB });
    for (let entries = await page(); entries.length > 0; ) entries = await page(entries.at(-1)?.position);
    const seen = [];
    for (let entries = await page(); entries.length > 0; entries = await page()) {
      seen.push(...entries.map((entry) => contentOf(entry)[0]));
      await log.ack(bob, entries.at(-1)?.position);
    }
    expect(seen).toEqual(range(90));
  });

  test("what others put in a queue shows after a trim, and equal garbage gets stamps of its own", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1);
    for (const target of [bob, bob, deadMailbox("default")]) await subject.writeGarbage(fixture, target, "junk");
    await fixture.log.trim(0);
    expect([fixture.log.depth(bob), fixture.log.depth(deadMailbox("default"))]).toEqual([3, 1]);
    const [, first, second] = await fixture.log.read(bob, ALL);
    expect(first?.stamp).not.toBe(second?.stamp);
    await fixture.ack(bob, 2);
    await fixture.reopen();
    expect(await fixture.log.read(bob, ALL)).toMatchObject([{ stamp: second?.stamp }]);
  });

  test("a queue that another program declared with an expiry is refused unless that is accepted", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1);
    const redeclared = fixture.reopen(async () => {
      await deleteQueue(fixture);
      const options = {
        messageTtl: DAY,
        deadLetterExchange: `${fixture.hubId}.bus.exchange.default`,
        deadLetterRoutingKey: routingKey(deadMailbox("default")),
        arguments: { "x-queue-type": "quorum", "x-delivery-limit": 2 ** 31 - 1 },
      };
      await atBroker(broker(), (channel) => channel.assertQueue(queueOf(fixture, bob), options));
    });
    await expect(redeclared).rejects.toThrow(/inbox\.default\.bob.*"x-message-ttl" under accept_data_loss/);
    fixture.settings.accept_data_loss.push("x-message-ttl");
    await fixture.reopen();
    expect(fixture.warnings.join()).toContain("x-message-ttl");
  });

  test("trimming deletes a stream once it is old and acknowledged, whatever older mail is still unread", async () => {
    const fixture = await openFixture(subject);
    const { append, clock, journal } = fixture;
    const kept = async () => {
      await fixture.log.trim(clock.now() - DAY);
      return (await journal()).map(({ body }) => JSON.parse(body));
    };
    await append([direct("away")], "unread");
    clock.advance(7 * HOUR);
    await append([bob], "read");
    await fixture.ack(bob, 1);
    clock.advance(2 * DAY);
    await append([], "recent");
    const streams = async () =>
      (await broker().ctl("list_queues", "name")).split(`${fixture.hubId}.bus.journal.`).length - 1;
    expect([await kept(), await streams()]).toEqual([["unread", "recent"], 2]);
    await fixture.reopen();
    expect(await kept()).toEqual(["unread", "recent"]);
    await fixture.ack(direct("away"), 1);
    expect(await kept()).toEqual(["recent"]);
  });

  test("the journal finds a late start without reading what lies before it, also after a restart", async () => {
    const fixture = await openFixture(subject);
    for (const minute of range(8)) {
      fixture.clock.advance(MINUTE);
      await fixture.append([], [minute, "x".repeat(MIB / 2)], [minute]);
    }
    await fixture.reopen();
    const decoded = vi.spyOn(Buffer.prototype, "toString");
    const records = await fixture.journal("default", fixture.clock.now() - MINUTE);
    const large = [...new Set(decoded.mock.contexts)].filter((buffer) => (buffer as Buffer).length > MIB / 2).length;
    decoded.mockRestore();
    expect(records.map(({ body }) => JSON.parse(body)[0])).toEqual([6, 6, 7, 7]);
    expect(large).toBe(2);
  });

  test("records of one append share the journal's messages, and each is a message of its own in a queue", async () => {
    const fixture = await openFixture(subject);
    const values = range(100).map((n) => [n, "é".repeat(1000)]);
    await fixture.append([bob], ...values);
    await fixture.reopen();
    const listing = await broker().ctl("list_queues", "name");
    const stream = new RegExp(`${fixture.hubId}\\.bus\\.journal\\S+`).exec(listing)?.[0] as string;
    const [queued, first] = await atBroker(broker(), async (channel) => {
      await channel.prefetch(1);
      const fromStart = { arguments: { "x-stream-offset": "first" } };
      const message = await new Promise<Message | null>((resolve) => channel.consume(stream, resolve, fromStart));
      return [(await channel.checkQueue(queueOf(fixture, bob))).messageCount, message as Message] as const;
    });
    expect(queued).toBe(100);
    expect(decodeBatch(first.content).length).toBeGreaterThan(10);
    expect((await fixture.journal()).map(({ body }) => JSON.parse(body))).toEqual(values);
    expect(await fixture.values(bob)).toEqual(values);
  });

  test("a record over the broker's size limit is refused, and nothing of its append is stored", async () => {
    const { append, values, log, record } = await openFixture(subject);
    expect(() => log.checkSize?.(record([bob], "x".repeat(16 * MIB)))).toThrow("max_message_size");
    await expect(append([bob], "fits", "x".repeat(16 * MIB))).rejects.toMatchObject({ code: "too_large" });
    await append([bob], "next");
    expect(await values(bob)).toEqual(["next"]);
  });

  test("another installation of the hub is refused", async () => {
    const { hubId } = await openFixture(subject);
    await expect(openFixture(subject, hubId)).rejects.toThrow(/another installation.*"[0-9a-v]{10}"; this one/);
  });

  test("when the connections go silent calls fail, and the log takes its deliveries back in order", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1, 2, 3);
    const [first] = await fixture.log.read(bob, ALL);
    proxy().halfOpen();
    await expect(fixture.append([bob], "unsent")).rejects.toBeInstanceOf(BusLogUnavailable);
    expect(fixture.log.outage).toContain(`127.0.0.1:${proxy().port}`);
    await expect(fixture.values(bob)).rejects.toBeInstanceOf(BusLogUnavailable);
    await recovered(fixture);
    await fixture.append([bob], 4);
    await fixture.log.ack(bob, first?.position);
    expect(await fixture.values(bob)).toEqual([2, 3, 4]);
  });
}

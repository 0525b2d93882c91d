import { setImmediate } from "node:timers/promises";
import { MINUTE } from "@agentbus/protocol";
import { afterAll, beforeAll, expect, test } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { type RabbitMqBroker, startRabbitMq } from "../../../../test/brokers/index.ts";
import { BusLogUnavailable } from "../../src/index.ts";
import { ALL, contentOf, direct, openFixture, topic } from "../conformance/fixture.ts";
import { rabbitSubject, range, recovered } from "./rabbitmq-subject.ts";

describeWith("rabbitmq", "RabbitMQ, slowly", () => {
  let broker: RabbitMqBroker;
  const subject = rabbitSubject(() => broker);
  beforeAll(async () => {
    broker = await startRabbitMq({ proxied: true });
  });
  afterAll(() => broker?.stop());

  test("a broker killed the moment that its first queue has confirmed a send still has the message", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([direct("bob")], 1);
    await broker.restart();
    await recovered(fixture);
    await fixture.append([direct("bob")], 2);
    expect(await fixture.values(direct("bob"))).toEqual([1, 2]);
  }, 120_000);

  test("a broker that accepts connections and says nothing stops the start", async () => {
    broker.proxy?.partition();
    const error = await openFixture(subject).catch((thrown) => thrown);
    broker.proxy?.heal();
    expect(error).toBeInstanceOf(BusLogUnavailable);
    expect(error.message).toContain(broker.url);
  }, 15_000);

  test("under load, with connections cut and deliveries given back, all that is confirmed arrives in order", async () => {
    const fixture = await openFixture(subject);
    const { log, clock } = fixture;
    const readers = range(12).map((n) => topic(`r${n}`));
    const confirmed: number[] = [];
    let sending = true;
    const received = readers.map(async (reader, index) => {
      const seen = new Set<number>();
      for (;;) {
        const isLastRound = !sending;
        try {
          const entries = await log.read(reader, { ...ALL, limit: 1 + 20 * index });
          for (const entry of entries) seen.add(contentOf(entry));
          // Half stay unacknowledged, so that there are always deliveries to lose.
          if (entries.length > 0) await log.ack(reader, entries[entries.length >> 1]?.position);
          else if (isLastRound) return [...seen];
        } catch (error) {
          if (!(error instanceof BusLogUnavailable)) throw error;
          await recovered(fixture);
        }
        await setImmediate();
      }
    });
    for (const round of range(120)) {
      const values = range(40).map((n) => 40 * round + n);
      const sent = fixture.append(readers, ...values).then(
        () => confirmed.push(...values),
        () => recovered(fixture),
      );
      if (round % 15 === 7) await broker.proxy?.nextData("toClient").then(() => broker.proxy?.cut());
      await sent;
      clock.advance(11 * MINUTE);
      if (round % 4 === 0) await log.trim(0).catch(() => recovered(fixture));
    }
    sending = false;
    const wanted = new Set(confirmed);
    expect(wanted.size).toBeGreaterThan(3000);
    for (const values of await Promise.all(received)) {
      expect(values).not.toContain("gap");
      expect(values.filter((value) => wanted.has(value))).toEqual(confirmed);
    }
  });

  test("2,000 mailboxes share two connections and a few channels", async () => {
    const fixture = await openFixture(subject);
    const readers = range(2000).map((n) => topic(`agent-${n}`));
    await fixture.append(readers, "first", "second");
    await Promise.all(readers.map((reader) => fixture.ack(reader, 1)));
    const channels = await broker.ctl("list_channels", "--silent", "number");
    expect(broker.proxy?.connections).toBe(2);
    expect(channels.trim().split("\n").length).toBeLessThanOrEqual(13);
    await fixture.reopen();
    expect(await Promise.all(readers.map(fixture.values))).toEqual(readers.map(() => ["second"]));
    expect(fixture.warnings).toEqual([]);
  }, 600_000);
});

import { HOUR, SECOND } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { direct, openFixture, type Subject, topic } from "./fixture.ts";

const bodies = (records: { body: string }[]) => records.map(({ body }) => JSON.parse(body));

export function journalTests(subject: Subject) {
  test("the journal holds every record with its recipients, acknowledged or not, even with none", async () => {
    const { storage, record, ack, journal, clock, values } = await openFixture(subject);
    const records = [
      record([direct("bob")], 1, { time: clock.now() - 2 }),
      record([topic("ann"), topic("bob")], 2, { time: clock.now() - 1, copy: true }),
      record([], 3, { settled: [topic("cy")] }),
    ];
    await storage.commit({ records });
    await ack(direct("bob"), 1);
    expect(await journal()).toMatchObject(records);
    expect(await values(topic("cy"))).toEqual([]);
  });

  test("the journal starts at the millisecond asked for, and holds one tenant", async () => {
    const { storage, record, journal, clock, append } = await openFixture(subject);
    const now = clock.now();
    expect(await journal()).toEqual([]);
    const times = [now - 3 * HOUR, now - 11, now - 10, now];
    await storage.commit({ records: times.map((time, n) => record([direct("bob")], n, { time })) });
    await append([direct("bob", "acme")], "acme's");
    expect(bodies(await journal("default", now - 10))).toEqual([2, 3]);
    expect(bodies(await journal("default", now - 4 * HOUR))).toEqual([0, 1, 2, 3]);
    expect(bodies(await journal("acme"))).toEqual(["acme's"]);
    expect(await journal("default", now + HOUR)).toEqual([]);
  });

  test("the journal goes by the records' time, even when the hub's clock is ahead of the backend's", async () => {
    const { append, journal, clock } = await openFixture(subject);
    await append([direct("bob")], "early");
    clock.advance(5 * HOUR);
    await append([direct("bob")], "late");
    expect(bodies(await journal("default", clock.now() - HOUR))).toEqual(["late"]);
  });

  test("a long journal comes whole and in order, and can be left half read", async () => {
    const { append, journal, log } = await openFixture(subject);
    const values = Array.from({ length: 3000 }, (_, n) => `${n} ${"x".repeat(1000)}`);
    await append([], ...values);
    for await (const page of log.journal("default", 0)) if (page.length > 0) break;
    expect(bodies(await journal())).toEqual(values);
  });

  test("trimming spares what is unacknowledged or recent", async () => {
    const { append, ack, values, journal, clock, log } = await openFixture(subject);
    await append([topic("quick"), topic("slow")], "old");
    await ack(topic("quick"), 1);
    clock.advance(HOUR);
    await append([topic("quick")], "recent");
    await ack(topic("quick"), 1);
    await log.trim(clock.now() - SECOND);
    expect(await values(topic("slow"))).toEqual(["old"]);
    expect(bodies(await journal("default", clock.now() - SECOND))).toEqual(["recent"]);
  });
}

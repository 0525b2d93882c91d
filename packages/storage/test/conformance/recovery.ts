import { expect, test, vi } from "vitest";
import { BusLogUnavailable } from "../../src/index.ts";
import { ALL, contentOf, direct, openFixture, type Subject, topic } from "./fixture.ts";

const bob = direct("bob");

export function recoveryTests(subject: Subject) {
  const { writeGarbage, killBroker } = subject;

  test("entries, stamps, depths and acks outlive a restart, and later appends follow them", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1, 2, 3);
    await fixture.append([topic("ann"), topic("cy")], 4);
    await fixture.ack(bob, 1);
    await fixture.log.drop(topic("cy"));
    const stamps = (await fixture.log.read(bob, ALL)).map(({ stamp }) => stamp);
    await fixture.reopen();
    expect(new Set(fixture.log.mailboxes())).toEqual(new Set([bob, topic("ann")]));
    expect([bob, topic("ann"), topic("cy")].map((target) => fixture.log.depth(target))).toEqual([2, 1, 0]);
    expect((await fixture.log.read(bob, ALL)).map(({ stamp }) => stamp)).toEqual(stamps);
    await fixture.append([bob], 5);
    await fixture.append([topic("cy")], 6);
    await fixture.reopen();
    expect([await fixture.values(bob), await fixture.values(topic("cy"))]).toEqual([[2, 3, 5], [6]]);
  });

  test("a mailbox that was emptied and trimmed takes new entries after a restart", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1, 2);
    await fixture.ack(bob, 2);
    await fixture.log.trim(fixture.clock.now() + 1);
    await fixture.reopen();
    await fixture.append([bob], 3);
    await fixture.reopen();
    expect(await fixture.values(bob)).toEqual([3]);
  });

  if (writeGarbage) {
    test("garbage shows as an undecodable entry with a steady stamp, and can be acknowledged past", async () => {
      const fixture = await openFixture(subject);
      await fixture.append([bob], "before");
      await fixture.reopen(() => writeGarbage(fixture, bob, "not a record"));
      await fixture.append([bob], "after");
      const entries = await fixture.log.read(bob, ALL);
      expect(entries.map(contentOf)).toEqual(["before", "undecodable", "after"]);
      expect(entries[1]).toMatchObject({ raw: "not a record", stamp: expect.stringMatching(/^[0-9a-v]{10}$/) });
      await fixture.reopen();
      expect((await fixture.log.read(bob, ALL))[1]?.stamp).toBe(entries[1]?.stamp);
      await fixture.ack(bob, 2);
      expect(await fixture.values(bob)).toEqual(["after"]);
      expect((await fixture.journal()).map(({ body }) => body)).toEqual(['"before"', '"after"']);
    });
  }

  if (killBroker) {
    test("while the broker is down appends fail and the log says why; then it goes on where it was", async () => {
      const { append, ack, values, log } = await openFixture(subject);
      await append([bob], 1, 2);
      await ack(bob, 1);
      const restart = await killBroker();
      try {
        await expect(append([direct("ann")], "refused")).rejects.toBeInstanceOf(BusLogUnavailable);
        expect(log.outage).toBeTruthy();
      } finally {
        await restart();
      }
      await vi.waitFor(() => expect(log.outage).toBeUndefined(), { timeout: 60_000 });
      await append([bob], 3);
      // An ack that a broker had not yet synced may be undone by the kill, which only repeats a message.
      expect((await values(bob)).filter((value) => value !== 1)).toEqual([2, 3]);
    }, 180_000);
  }
}

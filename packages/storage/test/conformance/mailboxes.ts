import { expect, test } from "vitest";
import { deadMailbox, mailbox } from "../../src/index.ts";
import { ALL, contentOf, direct, openFixture, type Subject, topic } from "./fixture.ts";

const bob = direct("bob");
const range = (length: number) => Array.from({ length }, (_, index) => index);

export function mailboxTests(subject: Subject) {
  test("a mailbox that was never written is empty, and reading does not create it", async () => {
    const { log, values } = await openFixture(subject);
    expect(await values(bob)).toEqual([]);
    expect(log.depth(bob)).toBe(0);
    expect([...log.mailboxes()]).toEqual([]);
  });

  test("an entry comes back with the stamp, time and body of its record, as often as it is read", async () => {
    const { storage, log, record } = await openFixture(subject);
    const sent = record([bob], null, { body: '{\r\n\t"text": "héllo 🌍", "id": 18446744073709551615}' });
    await storage.commit({ records: [sent] });
    const expected = { type: "record", stamp: sent.stamp, time: sent.time, body: sent.body };
    expect(await log.read(bob, ALL)).toMatchObject([{ ...expected, bytes: Buffer.byteLength(sent.body) }]);
    expect(await log.read(bob, ALL)).toMatchObject([expected]);
  });

  test("appends that overlap keep the order of their calls, from the very first", async () => {
    const { append, values, log } = await openFixture(subject);
    await Promise.all(range(700).map((n) => append([bob], n)));
    expect(await values(bob)).toEqual(range(700));
    expect(log.depth(bob)).toBe(700);
  });

  test("a read stops at its limit, or at the entry that crosses its size, and goes on behind a position", async () => {
    const { append, log } = await openFixture(subject);
    await append([bob], "aaaaaaaa", "bbbbbbbb", "cccccccc", "dddddddd");
    const firstTwo = await log.read(bob, { ...ALL, limit: 2 });
    expect(firstTwo.map(contentOf)).toEqual(["aaaaaaaa", "bbbbbbbb"]);
    expect(await log.read(bob, { ...ALL, maxBytes: 1 })).toHaveLength(1);
    expect(await log.read(bob, { ...ALL, maxBytes: 25 })).toHaveLength(3);
    const rest = await log.read(bob, { ...ALL, after: firstTwo[1]?.position });
    expect(rest.map(contentOf)).toEqual(["cccccccc", "dddddddd"]);
  });

  test("a deep mailbox can be paged to its end without acknowledging", async () => {
    const { append, log, values } = await openFixture(subject);
    await append([bob], ...range(3000));
    const seen = [];
    let page = await log.read(bob, { ...ALL, limit: 500 });
    while (page.length > 0) {
      seen.push(...page.map(contentOf));
      page = await log.read(bob, { ...ALL, limit: 500, after: page.at(-1)?.position });
    }
    expect(seen).toEqual(range(3000));
    expect(await values(bob)).toEqual(range(3000));
  });

  test("an ack removes everything up to its entry from the moment of the call, and can be repeated", async () => {
    const { append, log, values } = await openFixture(subject);
    await append([bob], 1, 2, 3, 4);
    const [first, , third] = await log.read(bob, ALL);
    const stored = log.ack(bob, third?.position);
    expect(log.depth(bob)).toBe(1);
    expect(await values(bob)).toEqual([4]);
    await stored;
    await log.ack(bob, third?.position);
    await log.ack(bob, first?.position);
    expect(await values(bob)).toEqual([4]);
  });

  test("one record reaches each of its mailboxes, which acknowledge it apart", async () => {
    const { append, ack, values } = await openFixture(subject);
    const [ann, cy, link] = [topic("ann"), topic("cy"), mailbox("default", "outbox", "paris")];
    await append([ann, cy, link], 1);
    await append([ann, link], 2);
    await append([cy], 3);
    await ack(ann, 1);
    expect([await values(ann), await values(cy), await values(link)]).toEqual([[2], [1, 3], [1, 2]]);
  });

  test("an outbox keeps direct and topic records in one order", async () => {
    const { storage, record, values } = await openFixture(subject);
    const link = mailbox("default", "outbox", "paris");
    const records = range(6).map((n) => record([link], n, n % 2 ? { kind: "direct", target: "bob@paris" } : {}));
    await storage.commit({ records });
    expect(await values(link)).toEqual(range(6));
  });

  test("mailboxes whose names look alike, or that a broker would misread, stay apart", async () => {
    const { append, values, log } = await openFixture(subject);
    const names = ["a.b", "a/b", "a:b", "a_b", "a-b", "b", "..", "агент", "代".repeat(42), `${"代".repeat(41)}理`];
    const all = [...names.map((name) => direct(name)), direct("b", "default.a"), topic("b"), deadMailbox("default")];
    await Promise.all(all.map((target) => append([target], target.key)));
    for (const target of all) expect(await values(target)).toEqual([target.key]);
    expect(new Set(log.mailboxes())).toEqual(new Set(all));
  });

  test("the largest allowed message fits, also with many recipients of long names", async () => {
    const { append, values } = await openFixture(subject);
    const readers = range(40).map((n) => topic(`${"ü".repeat(60)}${n}`));
    const large = "x".repeat(540 * 1024);
    await append(readers, large, large, "after");
    expect(await values(topic(`${"ü".repeat(60)}39`))).toEqual([large, large, "after"]);
  });

  test("a dropped mailbox is gone, and an append called straight after starts it afresh", async () => {
    const { append, values, log } = await openFixture(subject);
    await append([bob], "old");
    await log.drop(bob);
    expect([log.depth(bob), await values(bob), [...log.mailboxes()]]).toEqual([0, [], []]);
    for (const round of range(5)) {
      await Promise.all([log.drop(bob), append([bob], round)]);
      expect(await values(bob)).toEqual([round]);
    }
  });

  test("two hubs on one backend see nothing of each other", async () => {
    const [berlin, paris] = [await openFixture(subject), await openFixture(subject)];
    await berlin.append([bob], "for berlin");
    expect([await paris.values(bob), await paris.journal(), [...paris.log.mailboxes()]]).toEqual([[], [], []]);
  });
}

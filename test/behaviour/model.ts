import fc from "fast-check";
import { expect, test } from "vitest";
import { drain, payloads, type StartHub } from "./steps.ts";

const index = fc.nat(50);
const step = fc.oneof(
  { weight: 8, arbitrary: fc.record({ send: fc.constantFrom("direct" as const, "topic" as const) }) },
  { weight: 6, arbitrary: fc.record({ receive: fc.integer({ min: 1, max: 5 }), since: fc.option(index) }) },
  { weight: 2, arbitrary: fc.record({ ack: index, through: fc.option(index) }) },
  { weight: 2, arbitrary: fc.record({ reject: index }) },
  { weight: 1, arbitrary: fc.record({ restart: fc.constant(true) }) },
);

/** Two lists. A cursor is the set of messages that it came with, and acknowledging it removes just those. */
export function modelTests(start: StartHub, numRuns: number) {
  test("any run of sends, reads, old and new cursors, rejects and restarts agrees with two plain lists", async () => {
    const hub = await start();
    const bus = hub.client({ retryMs: 10_000 });
    let run = 0;
    const property = fc.asyncProperty(fc.array(step, { minLength: 20, maxLength: 40 }), async (steps) => {
      const name = `reader${run++}`;
      const reader = bus.as(name);
      await reader.subscribe({ topic: name });
      const ids: string[] = [];
      let unread: { n: number; kind: string }[] = [];
      const cursors: { cursor: string; covers: number[] }[] = [];
      const expected = () =>
        ["direct", "topic"].flatMap((kind) => unread.filter((m) => m.kind === kind).map(({ n }) => n));
      const remove = (gone: number[] = []) => {
        unread = unread.filter(({ n }) => !gone.includes(n));
      };
      const pick = <T>(list: T[], at: number | null) => (at === null ? undefined : list[at % list.length]);

      for (const action of steps) {
        if ("send" in action) {
          unread.push({ n: ids.length, kind: action.send });
          const target = action.send === "direct" ? { to: name } : { topic: name };
          ids.push((await bus.send({ ...target, payload: ids.length })).msg_group);
        } else if ("receive" in action) {
          const since = pick(cursors, action.since);
          remove(since?.covers);
          const batch = await reader.receive({ since: since?.cursor, limit: action.receive });
          const covers = expected().slice(0, action.receive);
          expect([payloads(batch), batch.more]).toEqual([covers, unread.length > covers.length]);
          cursors.push({ cursor: batch.cursor, covers });
        } else if ("ack" in action) {
          const { cursor, covers = [] } = pick(cursors, action.ack) ?? {};
          const last = pick(
            covers.filter((n) => expected().includes(n)),
            action.through,
          );
          if (cursor) await reader.ack({ cursor, through: last === undefined ? undefined : ids[last] });
          remove(last === undefined ? covers : covers.slice(0, covers.indexOf(last) + 1));
        } else if ("reject" in action) {
          const n = pick(expected(), action.reject);
          if (n !== undefined) await reader.call("reject", { msg_group: ids[n] ?? "", reason: "model" });
          remove(n === undefined ? [] : [n]);
        } else await hub.restart();
      }
      expect((await reader.call("peek", {})).unread).toBe(unread.length);
      expect(await drain(reader)).toEqual(expected());
    });
    await fc.assert(property, { seed: 2027, numRuns });
  }, 180_000);
}

import fc from "fast-check";
import { expect, test } from "vitest";
import { Backlog } from "../../src/kafka/backlog.ts";
import { topic } from "../conformance/fixture.ts";

const reader = fc.integer({ min: 0, max: 3 });
const step = fc.oneof(
  { weight: 8, arbitrary: fc.record({ add: fc.uniqueArray(reader) }) },
  { weight: 3, arbitrary: fc.record({ ack: reader, count: fc.integer({ min: 1, max: 4 }) }) },
  { weight: 1, arbitrary: fc.record({ renew: reader }) },
  { weight: 1, arbitrary: fc.record({ lose: fc.constantFrom("head", "tail"), count: fc.integer({ min: 1, max: 5 }) }) },
  { weight: 1, arbitrary: fc.constant({ prune: true }) },
);

test("the shared index gives each mailbox what a list of its own would, and counts what it loses", () => {
  const property = fc.property(fc.array(step, { minLength: 30, maxLength: 80 }), (steps) => {
    const backlog = new Backlog();
    const fresh = (n: number, from: number) => ({
      place: backlog.open(topic(`${n}`), from),
      own: [] as number[],
      lost: 0,
    });
    const boxes = [0, 1, 2, 3].map((n) => fresh(n, 0));
    const box = (n: number) => boxes[n] as (typeof boxes)[number];
    let [start, end] = [0, 0];
    for (const action of steps) {
      if ("add" in action) {
        const members = action.add.map((n) => box(n).place.mailbox);
        backlog.add(action.add.join(), members, [end]);
        for (const n of action.add) box(n).own.push(end);
        end++;
      } else if ("ack" in action) {
        const last = box(action.ack).own.splice(0, action.count).at(-1);
        if (last !== undefined) backlog.advance(box(action.ack).place, last + 1);
      } else if ("renew" in action) {
        backlog.remove(box(action.renew).place);
        boxes[action.renew] = fresh(action.renew, end);
      } else if ("lose" in action) {
        if (action.lose === "head") start = Math.min(end, start + action.count);
        else end = Math.max(start, end - action.count);
        if (action.lose === "head") backlog.loseHead(start, 0);
        else backlog.loseTail(end, 0);
        for (const each of boxes) {
          const kept = each.own.filter((offset) => offset >= start && offset < end);
          Object.assign(each, { own: kept, lost: each.lost + each.own.length - kept.length });
        }
      } else {
        const unread = new Set(boxes.flatMap(({ own }) => own));
        expect([backlog.prune(), backlog.lowest]).toEqual([unread.size, Math.min(...unread)]);
      }
      for (const { place, own, lost } of boxes) {
        const inGaps = place.gaps.reduce((sum, { count }) => sum + count, 0);
        expect([backlog.next(place, 0, 5), place.waiting, inGaps]).toEqual([own.slice(0, 5), own.length, lost]);
      }
    }
  });
  fc.assert(property, { seed: 11, numRuns: 200 });
});

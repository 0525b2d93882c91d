import fc from "fast-check";
import { expect, test } from "vitest";
import { openFixture, type Subject, topic } from "./fixture.ts";

const reader = fc.integer({ min: 0, max: 2 });
const step = fc.oneof(
  { weight: 6, arbitrary: fc.record({ append: fc.uniqueArray(reader), count: fc.integer({ min: 1, max: 5 }) }) },
  { weight: 5, arbitrary: fc.record({ ack: reader, count: fc.integer({ min: 1, max: 6 }) }) },
  { weight: 1, arbitrary: fc.record({ drop: reader }) },
  { weight: 1, arbitrary: fc.constantFrom({ trim: true }, { reopen: true }) },
);

export function modelTests(subject: Subject) {
  test("any run of appends, acks, drops, trims and restarts leaves what plain arrays would", async () => {
    const fixture = await openFixture(subject);
    let run = 0;
    const property = fc.asyncProperty(fc.array(step, { minLength: 15, maxLength: 30 }), async (steps) => {
      const box = (
        (prefix) => (n: number) =>
          topic(`${prefix}-${n}`)
      )(run++);
      const model: number[][] = [[], [], []];
      let next = 0;
      for (const action of steps) {
        if ("append" in action) {
          const values = Array.from({ length: action.count }, () => next++);
          await fixture.append(action.append.map(box), ...values);
          for (const n of action.append) model[n]?.push(...values);
        } else if ("ack" in action) {
          if (model[action.ack]?.splice(0, action.count).length) await fixture.ack(box(action.ack), action.count);
        } else if ("drop" in action) {
          await fixture.log.drop(box(action.drop));
          model[action.drop] = [];
        } else if ("trim" in action) await fixture.log.trim(fixture.clock.now() + 1);
        else if (subject.durable !== false) await fixture.reopen();
        expect(model.map((_, n) => fixture.log.depth(box(n)))).toEqual(model.map(({ length }) => length));
      }
      expect(await Promise.all(model.map((_, n) => fixture.values(box(n))))).toEqual(model);
    });
    await fc.assert(property, { seed: 7, numRuns: subject.killBroker ? 4 : 40 });
  });
}

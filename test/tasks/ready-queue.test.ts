import { PRIORITIES, patternCovers } from "@agentbus/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ReadyQueue } from "../../packages/core/src/tasks/ready-queue.ts";
import { newSlot, type Slot, type TaskRecord } from "../../packages/core/src/tasks/record.ts";
import { holds } from "../support/property.ts";

const segments = (...words: string[]) => fc.array(fc.constantFrom(...words), { minLength: 5, maxLength: 5 });
const tenant = fc.constantFrom("one", "two");

const adding = fc.record({
  tenant,
  topic: segments("a", "b").map((parts) => `${parts.join(".")}.pending`),
  priority: fc.constantFrom(...PRIORITIES),
  scope: fc.constantFrom("private", "commons"),
});

const claiming = fc.record({
  tenant,
  pattern: fc
    .tuple(segments("*", "*", "a", "b"), fc.nat(5))
    .map(([parts, kept]) => [...parts.slice(0, kept), ">"].join(".")),
  deniedScope: fc.constantFrom("commons", "neither"),
});

test("a claim gets what sorting every fitting task would give", () => {
  const steps = fc.array(fc.oneof(adding, adding, adding, claiming, fc.nat()), { maxLength: 200, size: "max" });
  const property = fc.property(steps, (all) => {
    const queue = new ReadyQueue();
    const waiting = new Set<Slot>();
    const remove = (slot: Slot | undefined) => slot && waiting.delete(slot) && queue.delete(slot);
    all.forEach((step, order) => {
      if (typeof step === "number") remove([...waiting][step % waiting.size]);
      else if ("topic" in step) {
        const slot = newSlot({ ...step, order } as TaskRecord);
        waiting.add(slot);
        queue.add(slot);
      } else {
        const allowed = ({ record }: Slot) => record.scope !== step.deniedScope;
        const [expected] = [...waiting]
          .filter((slot) => slot.record.tenant === step.tenant && patternCovers(step.pattern, slot.record.topic))
          .filter(allowed)
          .sort((left, right) => right.rank - left.rank);
        expect(queue.first(step.tenant, step.pattern, allowed)).toBe(expected);
        remove(expected);
      }
    });
  });
  holds(property, 200);
});

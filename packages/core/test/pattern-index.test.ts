import fc from "fast-check";
import { expect, test } from "vitest";
import { ALL_TOPICS, anyPattern, topicsFitting } from "../../../test/support/patterns.ts";
import { holds } from "../../../test/support/property.ts";
import { PatternIndex } from "../src/topics/pattern-index.ts";

test("after any adds and deletes the index matches as a plain list does, and it empties completely", () => {
  const step = fc.record({ add: fc.boolean(), pattern: anyPattern, owner: fc.nat(1) });
  holds(
    fc.property(fc.array(step, { maxLength: 40, size: "max" }), (steps) => {
      const index = new PatternIndex<string>();
      const list = new Map<string, string>();
      for (const { add, pattern, owner } of steps) {
        const value = `${owner} ${pattern}`;
        index[add ? "add" : "delete"](pattern, value);
        if (add) list.set(value, pattern);
        else list.delete(value);
      }
      const expected = [...list].flatMap(([value, pattern]) => topicsFitting(pattern).map((topic) => [topic, value]));
      const matched = ALL_TOPICS.flatMap((topic) => index.match(topic).map((value) => [topic, value]));
      expect(matched.map(String).sort()).toEqual(expected.map(String).sort());
      for (const [value, pattern] of list) index.delete(pattern, value);
      expect(index.isEmpty).toBe(true);
    }),
    200,
  );
});

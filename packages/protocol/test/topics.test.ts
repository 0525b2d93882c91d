import fc from "fast-check";
import { expect, test } from "vitest";
import { ALL_TOPICS, anyPattern, topicsFitting } from "../../../test/support/patterns.ts";
import { holds } from "../../../test/support/property.ts";
import { patternCovers, patternsOverlap, topicName, topicPattern } from "../src/index.ts";

test("one pattern covers or overlaps another just when the topics that fit them do", () => {
  holds(
    fc.property(anyPattern, anyPattern, (outer, inner) => {
      const fitting = topicsFitting(outer);
      const fits = (topic: string) => fitting.includes(topic);
      expect(ALL_TOPICS.filter((topic) => patternCovers(outer, topic))).toEqual(fitting);
      expect(patternCovers(outer, inner)).toBe(topicsFitting(inner).every(fits));
      expect(patternsOverlap(outer, inner)).toBe(topicsFitting(inner).some(fits));
    }),
  );
});

test("topics and patterns are accepted just when they fit their grammar", () => {
  const text = fc.string({ unit: fc.constantFrom(..."aÉ...*> \n\u200b"), maxLength: 6 });
  holds(
    fc.property(text, (given) => {
      for (const [check, grammar] of [
        [topicName, /^([aÉ]+\.)*[aÉ]+$/],
        [topicPattern, /^(([aÉ]+|\*)\.)*([aÉ]+|\*|>)$/],
      ] as const) {
        if (grammar.test(given)) expect(check(given)).toBe(given);
        else expect(() => check(given)).toThrow(/is not a topic/);
      }
    }),
    3000,
  );
});

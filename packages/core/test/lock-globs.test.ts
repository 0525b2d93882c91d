import fc from "fast-check";
import { expect, test } from "vitest";
import { globsOverlap, parseGlob } from "../src/locks/globs.ts";

const overlap = (left: string, right: string) => globsOverlap(parseGlob(left), parseGlob(right));

test.each([
  ["src/**", "src/a/b.ts", true],
  ["src/api", "**/*.ts", true],
  ["conf.d", "conf.d/site.conf", true],
  ["src/*.ts", "src/user*", true],
  ["src/**/test/*.ts", "**/api/**", true],
  ["README.md", "readme.MD", true],
  ["app/[id]/page.tsx", "app/i/page.tsx", false],
  ["src/*.ts", "src/a/b.ts", false],
  ["**/*.md", "src/a.ts", false],
  ["**/*.md", "src/**/*.ts", false],
  ["src/api", "src/api2/a.ts", false],
])("%s and %s overlap: %s", (left, right, expected) => {
  expect([overlap(left, right), overlap(right, left)]).toEqual([expected, expected]);
});

test("two globs that match the same path always overlap", () => {
  const segment = fc.stringMatching(/^[ab.]{1,3}$/);
  const blur = (text: string) => fc.constantFrom(text, "*", "**", `**/${text}`, `${text[0]}*`, `*${text.slice(1)}`);
  const pairs = fc.array(segment, { minLength: 1, maxLength: 5 }).chain((path) => {
    const glob = fc.tuple(...path.map(blur)).map((segments) => segments.join("/"));
    return fc.tuple(glob, glob);
  });
  fc.assert(
    fc.property(pairs, ([left, right]) => overlap(left, right)),
    { seed: 1, numRuns: 2000 },
  );
});

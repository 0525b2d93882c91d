import fc from "fast-check";
import { expect, test } from "vitest";
import { holds } from "../../../test/support/property.ts";
import { formatCursor, parseCursor } from "../src/mail/cursor.ts";

const bob = { tenant: "default", agent: "bob" };
const stamp = fc.stringMatching(/^[0-9a-v]{10}$/);
const cursor = fc.record(
  { direct: stamp, topic: stamp, missed: fc.record({ run: stamp, total: fc.maxSafeNat() }) },
  { requiredKeys: [] },
);
const refused = /is not a cursor that/;

test("a cursor is short, and reads back as it was written", () => {
  holds(
    fc.property(cursor, (given) => {
      const text = formatCursor(bob, given);
      expect(text).toMatch(/^[0-9a-v-]{6,64}$/);
      expect(parseCursor(bob, text)).toEqual(given);
    }),
  );
});

test("another agent's cursor, or another tenant's, is refused", () => {
  holds(
    fc.property(cursor, (given) => {
      for (const other of [{ agent: "bobby" }, { tenant: "red" }]) {
        expect(() => parseCursor({ ...bob, ...other }, formatCursor(bob, given))).toThrow(refused);
      }
    }),
  );
});

test("a cursor with a character changed, added or dropped, or its end cut off, is refused", () => {
  const slip = fc.tuple(fc.nat(), fc.constantFrom(0, 1, 99), fc.constantFrom("", ..."0av-C "));
  holds(
    fc.property(cursor, slip, (given, [place, cut, added]) => {
      const text = formatCursor(bob, given);
      const copied = text.slice(0, place % text.length) + added + text.slice((place % text.length) + cut);
      fc.pre(copied !== text);
      expect(() => parseCursor(bob, copied)).toThrow(refused);
    }),
    3000,
  );
});

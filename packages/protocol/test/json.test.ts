import fc from "fast-check";
import { expect, test } from "vitest";
import { holds } from "../../../test/support/property.ts";
import { BusError, MIN_NESTING, parseKeepingRaw, RawJson, stringify } from "../src/index.ts";

const space = fc.constantFrom("", "", "", "", " ", "\r\n\t ");
const key = fc.constantFrom('"payload"', '"meta"', String.raw`"p\u0061yload"`, '"__proto__"', '"to"', '""', '"é:"');
const scalar = fc.oneof(
  fc.constantFrom("0", "-0", "1e400", "9007199254740993", "-1.50E+2", "true", "false", "null"),
  fc.constantFrom(String.raw`"\\"`, String.raw`"\"payload\":["`, String.raw`"\ud800"`, '"},]"', '"payload"'),
  fc.string({ unit: "binary", maxLength: 5 }).map((text) => JSON.stringify(text)),
);

/** JSON as text, with the spacing, repeated keys and escapes that a serialiser would never write. */
const { jsonText } = fc.letrec<{ jsonText: string; object: string; array: string }>((tie) => {
  const spaced = fc.tuple(space, tie("jsonText"), space).map((parts) => parts.join(""));
  const member = fc.tuple(space, key, space, fc.constant(":"), spaced).map((parts) => parts.join(""));
  return {
    jsonText: fc.oneof({ maxDepth: 7, depthSize: "medium" }, scalar, tie("object"), tie("array")),
    object: fc.array(member, { maxLength: 3 }).map((members) => `{${members}}`),
    array: fc.array(spaced, { maxLength: 3 }).map((items) => `[${items}]`),
  };
});

const damaged = fc
  .tuple(jsonText, fc.nat(), fc.nat(2), fc.constantFrom("", ...'"\\,:{}[]0-.e \n\u001e\u00a0\ufeff'))
  .map(([value, place, cut, added]) => {
    const text = `{"payload":${value}}`;
    return text.slice(0, place % text.length) + added + text.slice((place % text.length) + cut);
  });

/** What `JSON.parse` would have made of the parts that were left as text. */
function resolved(value: unknown): unknown {
  if (value instanceof RawJson) return JSON.parse(value.text);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(resolved);
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, resolved(member)]));
}

function outcome(parse: () => unknown, refusal: new (...args: never[]) => Error) {
  try {
    return JSON.stringify(parse());
  } catch (error) {
    if (error instanceof refusal) return "refused";
    throw error;
  }
}

test("it accepts and refuses the same texts as JSON.parse, and reads them alike", () => {
  function agree(text: string) {
    expect(outcome(() => resolved(parseKeepingRaw(text)), BusError)).toBe(outcome(() => JSON.parse(text), SyntaxError));
  }
  holds(fc.property(jsonText, agree));
  holds(fc.property(damaged, agree), 10_000);
});

test("a payload's text passes through unchanged", () => {
  holds(
    fc.property(space, jsonText, space, (before, payload, after) => {
      const parsed = parseKeepingRaw(`{"payload":${before}${payload}${after},"to":"bob"}`);
      expect(stringify(parsed)).toBe(`{"payload":${payload},"to":"bob"}`);
    }),
  );
});

test("a payload's depth is exact wherever a limit can apply, and brackets in strings do not count", () => {
  const wrappers = fc.array(fc.constantFrom(['["[[",', "]"], ['{"{":', "}"], ["[", ',"]"]']), { maxLength: 70 });
  holds(
    fc.property(wrappers, (layers) => {
      const text = layers.reduce((inner, [open, close]) => open + inner + close, "0");
      const { payload } = parseKeepingRaw(`{"payload":${text}}`) as { payload: RawJson };
      expect(Math.max(payload.depth, MIN_NESTING)).toBe(Math.max(layers.length, MIN_NESTING));
    }),
    300,
  );
});

test("stringify writes what JSON.stringify does", () => {
  holds(
    fc.property(fc.jsonValue({ stringUnit: "binary" }), (value) => {
      expect(stringify(value)).toBe(JSON.stringify(value));
    }),
  );
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { holds } from "../../../test/support/property.ts";
import { agentAddress, agentName, BusError, matchesGlob, nearest, splitAddress, tenantName } from "../src/index.ts";

const textOf = (letters: string, maxLength = 8) => fc.string({ unit: fc.constantFrom(...letters), maxLength });

test("any text is refused, or has a canonical name that is short, plain and its own canonical form", () => {
  holds(
    fc.property(fc.oneof(fc.string({ unit: "binary" }), textOf("aZ9_-.:/@* \nİßΣς語e\u0301\u0323Å", 70)), (text) => {
      let name: string;
      try {
        name = agentName(text);
      } catch (error) {
        return void expect(error).toBeInstanceOf(BusError);
      }
      expect(agentName(name)).toBe(name);
      expect(Buffer.byteLength(name)).toBeLessThanOrEqual(128);
      expect(name).not.toMatch(/^$|[\s@*"\\\p{C}]/u);
    }),
    5000,
  );
});

test("neither case nor Unicode composition makes another name", () => {
  holds(
    fc.property(textOf("aZéÅñЖж語한Ωω1-"), (text) => {
      const name = `x${text}`;
      for (const variant of [name.toUpperCase(), name.toLowerCase(), name.normalize("NFD")]) {
        expect(agentName(variant)).toBe(agentName(name));
      }
    }),
  );
});

test("no name passes for another by an invisible letter or mark", () => {
  for (const unseen of ["\ufe0f", "\u034f", "\u3164", "\u{e0100}"]) {
    expect(() => agentName(`alice${unseen}`)).toThrow(/not an agent name/);
  }
});

test("a name may have 128 bytes, however it is composed, and no more", () => {
  for (const name of ["a".repeat(128), "é".repeat(64), "한".repeat(42)]) {
    expect(agentName(name.normalize("NFD"))).toBe(name);
    expect(() => agentName(`${name}한`)).toThrow(/128 bytes/);
  }
});

test("an address is a name and at most one hub", () => {
  expect(splitAddress(agentAddress("Bob@Paris"))).toEqual({ name: "bob", hub: "paris" });
  for (const text of ["@paris", "bob@", "bob@a@b", "bob@-a"]) expect(() => agentAddress(text)).toThrow(BusError);
  for (const text of ["", "Red", "a/b", "a\n", "a".repeat(33)]) expect(() => tenantName(text)).toThrow(/not a tenant/);
});

test("a glob matches what the same regular expression does", () => {
  holds(
    fc.property(textOf("ab/**", 6), textOf("ab/"), (glob, text) => {
      expect(matchesGlob(glob, text)).toBe(new RegExp(`^${glob.replaceAll("*", ".*")}$`).test(text));
    }),
    10_000,
  );
});

test("a glob that would make a regular expression backtrack for ever is answered", () => {
  expect(matchesGlob(`${"*a".repeat(60)}*b`, "a".repeat(128))).toBe(false);
});

test("the likeliest word comes first, and an unrelated one not at all", () => {
  expect(nearest("recieve", ["reject", "receive", "read"])[0]).toBe("receive");
  expect(nearest("zebra", ["reject", "receive", "read"])).toEqual([]);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { parseBrokerUrl } from "../src/broker/address.ts";
import { ByteCache } from "../src/broker/byte-cache.ts";
import { brokerName } from "../src/broker/names.ts";

test("a broker name is plain, and gives its parts back", () => {
  const part = fc.string({ unit: fc.constantFrom(..."a_-.:/2eé🌍"), maxLength: 8 });
  const property = fc.property(fc.array(part, { minLength: 1, maxLength: 3 }), (parts) => {
    const name = brokerName(parts, { maxLength: 1000 });
    expect(name).toMatch(/^[a-z0-9_.-]*$/);
    expect(name.split(".").map((part) => decodeURIComponent(part.replaceAll("__", "%")))).toEqual(parts);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
  expect(brokerName(["berlin", "agent_bus_direct"])).toBe("berlin.agent_bus_direct");
});

test("names that are too long stay apart, and keep the hub's id", () => {
  const names = ["a", "b"].map((last) => brokerName(["berlin", "代".repeat(42) + last]));
  expect(new Set(names).size).toBe(2);
  for (const name of names) expect([name.length, name.slice(0, 7)]).toEqual([240, "berlin."]);
});

test.each(["redis://u:12/s3cret@host", "redis://u:s3cret%@host", "u:s3cret@host", "http://u:s3cret@host"])(
  "the faulty URL %s is refused without its password",
  (text) => expect(() => parseBrokerUrl(text, "URL", ["redis"])).toThrow(/^(?!.*s3cret).*percent-encode/),
);

test("a cache pushes its oldest values out", () => {
  const evicted: string[] = [];
  const cache = new ByteCache<string, number>(10, (key) => evicted.push(key));
  for (const key of ["a", "b", "a", "c"]) cache.set(key, 1, 4);
  expect([evicted, cache.get("a"), cache.get("b")]).toEqual([["b"], 1, undefined]);
});

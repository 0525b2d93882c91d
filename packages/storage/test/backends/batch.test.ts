import fc from "fast-check";
import { expect, test } from "vitest";
import { batchesOf, decodeBatch, encodeBatch } from "../../src/broker/batch.ts";
import { type LogRecord, mailbox } from "../../src/index.ts";

const text = (maxLength: number) => fc.string({ unit: fc.constantFrom(...'a"代🌍'), maxLength, size: "max" });

const anyRecord = fc.tuple(fc.constantFrom("default", "acme"), fc.array(text(20), { maxLength: 4 }), text(300)).map(
  ([tenant, names, payload]): LogRecord => ({
    stamp: "0123456789",
    time: 1_767_225_600_000,
    tenant,
    kind: "topic",
    target: "news",
    mailboxes: names.map((name) => mailbox(tenant, "topic", name)),
    body: JSON.stringify(payload),
  }),
);

test("records that share a batch fit the broker's limit, and come back in each tenant's order", () => {
  const records = fc.array(anyRecord, { maxLength: 30, size: "max" });
  const property = fc.property(records, fc.integer({ min: 500, max: 9000 }), (given, maxBytes) => {
    const stored = batchesOf(given, maxBytes).map(({ tenant, records }) => ({ tenant, bytes: encodeBatch(records) }));
    for (const { bytes } of stored)
      if (decodeBatch(bytes).length > 1) expect(bytes.length).toBeLessThanOrEqual(maxBytes);
    for (const tenant of ["default", "acme"]) {
      const own = stored.filter((batch) => batch.tenant === tenant).flatMap(({ bytes }) => decodeBatch(bytes));
      expect(own).toMatchObject(given.filter((record) => record.tenant === tenant));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

import { expect, test } from "vitest";
import { ROWS } from "../../bench/rows/index.ts";

test("every row loads, and its targets name its own contenders and metrics", () => {
  expect(ROWS.map(({ name }) => name)).toEqual(expect.arrayContaining(["crowd", "firehose", "fan-out", "ping"]));
  for (const { contenders, metrics, targets } of ROWS) {
    for (const { subject, against = [], metric } of targets) {
      expect(contenders.map(({ name }) => name)).toEqual(expect.arrayContaining([subject, ...against]));
      expect(metrics).toHaveProperty(metric);
    }
  }
});

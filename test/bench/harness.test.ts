import { Ledger, MIN_PAYLOAD_BYTES, payloadMaker } from "@agentbus/client/load";
import { expect, test } from "vitest";
import { measure } from "../../bench/measure.ts";
import type { Row } from "../../bench/row.ts";
import { crowd } from "../../bench/rows/crowd.ts";
import { fanOut } from "../../bench/rows/fan-out.ts";
import { ping } from "../../bench/rows/ping.ts";
import { judge } from "../../bench/verdict.ts";
import { describeWith } from "../brokers/describe-with.ts";

test.each([MIN_PAYLOAD_BYTES, 100, 1024, 256 * 1024])("a payload is exactly %i bytes of JSON", (bytes) => {
  expect(Buffer.byteLength(JSON.stringify(payloadMaker(bytes)(123_456)))).toBe(bytes);
});

test("a repeated delivery does not make up for a lost one", async () => {
  const ledger = new Ledger(2, 1);
  const index = ledger.issue();
  ledger.receive(0, index);
  ledger.receive(0, index);
  await expect(ledger.settle(Promise.resolve())).rejects.toThrow("1 of 2 deliveries never arrived");
});

function verdictOf(row: Row, metric: string, figures: Record<string, number>) {
  const results = Object.entries(figures).map(([name, figure]) => ({
    name,
    version: "",
    runs: [],
    medians: { [metric]: figure },
  }));
  return judge(row, results)[0];
}

test("throughput is judged against the fastest peer", () => {
  const peers = { nats: 10, rabbitmq: 5, redis: 20 };
  expect(verdictOf(crowd, "rate", { ...peers, agentbus: 24 })).toMatchObject({ best: "redis", reached: "below floor" });
  expect(verdictOf(crowd, "rate", { ...peers, agentbus: 25 })?.reached).toBe("floor");
  expect(verdictOf(crowd, "rate", { ...peers, agentbus: 40 })?.reached).toBe("goal");
});

test("latency is judged against the quickest peer that syncs", () => {
  const verdict = verdictOf(ping, "latency", { nats: 1, rabbitmq: 6, redis: 4, agentbus: 3 });
  expect(verdict).toMatchObject({ best: "redis", score: 0.75, reached: "floor" });
});

test("a verdict names the peers that did not run, and needs at least one", () => {
  expect(verdictOf(crowd, "rate", { nats: 10, agentbus: 30 })?.unmeasured).toEqual(["rabbitmq", "redis"]);
  expect(verdictOf(crowd, "rate", { agentbus: 30 })).toBeUndefined();
});

describeWith("redis", "a measurement", () => {
  test("comes back from its own process with a figure for each run", async () => {
    const redis = fanOut.contenders.filter(({ name }) => name === "redis");
    const settings = { payloadBytes: 100, seconds: 0.01, runs: 2 };
    const results = await Promise.all(redis.map((contender) => measure(fanOut, contender, settings)));
    expect(results).toMatchObject([{ runs: [{ rate: expect.any(Number) }, { rate: expect.any(Number) }] }]);
  });
});

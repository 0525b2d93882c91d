import { KIB } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { range, refusal, sendAll } from "../behaviour/steps.ts";
import { openStream } from "../support/raw-stream.ts";
import { runHub, SMALL_HEAP } from "./hub-steps.ts";

test("a tenant gets as many agents and tasks as its limits say, however many more it asks for", async () => {
  const limits = { tenant_agents: 50, tenant_tasks: 20 };
  const owner = (await runHub({ ...SMALL_HEAP, config: { limits } })).client({ agent: "agent0" });
  const granted = async (calls: Promise<unknown>[]) =>
    (await Promise.allSettled(calls)).filter(({ status }) => status === "fulfilled").length;
  expect(await granted(range(2000).map((index) => owner.as(`agent${index}`).register()))).toBe(50);
  await expect(owner.as("late").register()).rejects.toThrow(/tenant_agents/);
  expect(await granted(range(2000).map(() => owner.dispatch({ objective: "work" })))).toBe(20);
  await expect(owner.dispatch({ objective: "work" })).rejects.toThrow(/tenant_tasks/);
});

test("a reply stays within 500 messages and 4 MiB, however much is asked for", async () => {
  const owner = (await runHub(SMALL_HEAP)).client();
  const greedy = { limit: 1_000_000, max_bytes: 2 ** 30 };
  await sendAll(owner, { to: "many" }, range(501));
  await sendAll(owner, { to: "large" }, Array(20).fill("x".repeat(500 * KIB)));
  expect(await owner.as("many").receive(greedy)).toMatchObject({ more: true, messages: { length: 500 } });
  expect(await owner.as("large").receive(greedy)).toMatchObject({ more: true, messages: { length: 8 } });
});

test("a stream holds 20,000 waits, and refuses each one more", async () => {
  const hub = await runHub(SMALL_HEAP);
  const stream = await openStream(hub.url, hub.ownerToken);
  for (const frame of range(40)) {
    stream.send(range(1000).map((index) => ({ action: "peek", wait_ms: 60_000, call: frame * 1000 + index })));
  }
  await stream.until((replies) => replies.length >= 20_000);
  expect(stream.replies[0]).toMatchObject({ call: 20_000, error: refusal("too_large", /20000 open waits/) });
  expect(stream.replies.at(-1)).toMatchObject({ call: 39_999, error: refusal("too_large") });
});

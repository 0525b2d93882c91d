import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { AgentBus } from "@agentbus/client";
import { loadConfig } from "@agentbus/hub";
import { KIB, MIB } from "@agentbus/protocol";
import { ACTIONS } from "@agentbus/protocol/actions";
import { expect, test } from "vitest";
import { payloads, range, refusal, sendAll } from "../behaviour/steps.ts";
import { openStream } from "../support/raw-stream.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { granted } from "./granted.ts";
import { runHub, SMALL_HEAP } from "./hub-steps.ts";

const smallHub = async (limits: object) =>
  (await runHub({ ...SMALL_HEAP, config: { limits } })).client({ agent: "agent0" });

test("a tenant gets as many agents, tasks, subscriptions and locks as its limits say, however many it asks for", async () => {
  const owner = await smallHub({ tenant_agents: 50, tenant_tasks: 20, tenant_subscriptions: 30 });
  expect(await granted(2000, (n) => owner.as(`agent${n}`).register(), refusal("too_large", /50 .*tenant_agents/))).toBe(
    50,
  );
  expect(
    await granted(2000, () => owner.dispatch({ objective: "work" }), refusal("too_large", /20 .*tenant_tasks/)),
  ).toBe(20);
  const subscribe = (n: number) => owner.subscribe({ topic: `t${n}` });
  expect(await granted(2000, subscribe, refusal("too_large", /30 .*tenant_subscriptions/))).toBe(30);
  const lock = (n: number) => owner.call("lock", { paths: range(50).map((file) => `${n}/${file}.ts`) });
  expect(await granted(45, lock, refusal("too_large", /2000 locks/))).toBe(40);
  await expect(owner.subscribe({ topic: "t0", tenant: "other" })).resolves.toMatchObject({ ok: true });
});

test("a mailbox takes as many messages as its limit says, and a tenant as many mailboxes", async () => {
  const owner = await smallHub({ mailbox_messages: 100, tenant_mailboxes: 10 });
  const bob = owner.as("bob");
  await bob.subscribe({ topic: "news" });
  const toBob = (payload: number) => owner.send({ to: "bob", payload });
  expect(await granted(2000, toBob, refusal("mailbox_full", /"bob".* 100 unread/))).toBe(100);
  const onTopic = await sendAll(owner, { topic: "news" }, range(2000));
  expect(onTopic.filter(({ skipped }) => skipped)).toHaveLength(1900);
  const toNew = (n: number) => owner.send({ to: `new${n}`, payload: n });
  expect(await granted(2000, toNew, refusal("mailbox_full", /10: .*tenant_mailboxes/))).toBe(8);

  const batch = await bob.receive();
  expect([payloads(batch), batch.missed]).toEqual([[...range(100), ...range(100)], 1900]);
  await bob.ack({ cursor: batch.cursor });
  await expect(toBob(0)).resolves.toMatchObject({ delivered: ["bob"] });
});

test("a tenant sends its volume for the day and no more, also across a restart", async () => {
  const hub = await runHub({ ...SMALL_HEAP, config: { limits: { tenant_bytes_per_day: "10 MiB" } } });
  const send = (owner: AgentBus) => () => owner.send({ to: "bob", payload: "x".repeat(100 * KIB) });
  const spent = refusal("rate_limited", /10485760 bytes.*tenant_bytes_per_day/);
  let accepted = 0;
  const owner = hub.client();
  for (const _ of range(30)) accepted += await granted(10, send(owner), spent);
  expect(accepted).toBe(102);
  await hub.restart();
  // A restart forgets the last 2 MiB or so.
  expect(await granted(100, send(hub.client()), spent)).toBeLessThan(35);
});

test("every wait is cut to the limit", async () => {
  const owner = await smallHub({ wait_ms: 20 });
  const wait_ms = Number.MAX_SAFE_INTEGER;
  const { task_id } = (await owner.dispatch({ objective: "work" })).task;
  const { lease = "" } = await owner.call("claim", {});
  await owner.as("other").call("lock", { name: "deploy" });
  const waits = { receive: {}, peek: {}, claim: {}, progress: { task_id, lease }, get_task: { task_id } };
  for (const [action, input] of Object.entries(waits)) {
    await expect(owner.call(action as "peek", { ...input, wait_ms })).resolves.toMatchObject({ ok: true });
  }
  await expect(owner.call("lock", { name: "deploy", wait_ms })).rejects.toMatchObject(refusal("conflict"));
  const waiting = Object.entries(ACTIONS).filter(([, { input }]) => "wait_ms" in input.shape);
  expect(waiting.map(([name]) => name).sort()).toEqual([...Object.keys(waits), "lock"].sort());
});

test("10,000 subscriptions with the longest patterns fit in a small heap", async () => {
  const owner = await smallHub({});
  const topicOf = (n: number) => `${n}${".a".repeat(125)}`;
  expect(await granted(10_000, (n) => owner.subscribe({ topic: topicOf(n) }))).toBe(10_000);
  expect(await owner.as("alice").send({ topic: topicOf(7), payload: 1 })).toMatchObject({ delivered: ["agent0"] });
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

test.each([
  ["payload_bytes", 64 * MIB],
  ["nesting", 1000],
  ["request_bytes", 256 * MIB],
  ["receive_messages", 2000],
  ["receive_bytes", 64 * MIB],
])("limits.%s can be set to %i and no higher", (key, most) => {
  const AGENT_BUS_HOME = tempFolder();
  const load = (value: number) => {
    writeFileSync(join(AGENT_BUS_HOME, "config.yaml"), `limits: { ${key}: ${value} }`);
    return loadConfig({ env: { AGENT_BUS_HOME } }).limits;
  };
  expect(load(most)).toMatchObject({ [key]: most });
  for (const value of [most + 1, 2 ** 50])
    expect(() => load(value)).toThrow(new RegExp(`${key}.*most allowed is ${most}`));
});

import type { AgentBus } from "@agentbus/client";
import { type AuditEntry, DAY, type Input, MINUTE } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { startTestHub } from "../support/test-hub.ts";

const rules = [
  { action: "bus.send", topic: "prod.>", effect: "deny" },
  { action: "*", effect: "allow" },
];

async function wholeTrail(bus: AgentBus, filter: Input<"read_audit"> = {}) {
  const all: AuditEntry[] = [];
  let after: string | undefined;
  do {
    const { entries, next } = await bus.call("read_audit", { limit: 500, ...filter, after });
    all.push(...entries);
    after = next;
  } while (after);
  return all;
}

const denied = (bus: AgentBus, topic: string) =>
  expect(bus.call("send", { topic, payload: "the payload" })).rejects.toMatchObject({ code: "policy_denied" });

async function rejectOne(bus: AgentBus) {
  const { msg_group } = await bus.call("send", { to: "ann", payload: "the payload" });
  await bus.call("reject", { msg_group, reason: "no" });
}

test("the trail has who did what, newest first, across a restart, with no token or payload", async () => {
  const hub = await startTestHub({ rules });
  const token = await hub.token("ann", { ttl: "365d" });
  const ann = hub.client({ token, transport: "http" });
  await denied(ann, "prod.db");
  await expect(ann.call("read_audit", {})).rejects.toMatchObject({ code: "forbidden" });
  await rejectOne(ann);
  await hub.owner.call("redrive", { all: true, dry_run: true });
  await hub.owner.call("redrive", { all: true });
  await rejectOne(ann);
  await hub.owner.call("discard", { text: "the payload" });
  await rejectOne(ann);
  await hub.owner.call("revoke_token", { name: "ann" });
  await hub.pass(31 * DAY);
  await hub.restart();

  const entries = await wholeTrail(hub.owner, { limit: 2 });
  expect(entries.toReversed()).toMatchObject([
    { kind: "token", action: "create_token", by: "owner", details: { name: "ann", roles: ["agent"] } },
    { kind: "denial", action: "bus.send", by: "ann", details: { topic: "prod.db" } },
    { kind: "denial", action: "read_audit", by: "ann" },
    { kind: "redrive", by: "owner", details: { all: true, count: 1 } },
    { kind: "discard", by: "owner", details: { count: 1 } },
    { kind: "token", action: "revoke_token", details: { name: "ann", count: 1 } },
    { kind: "purge", by: "agentbus", details: { count: 1 } },
  ]);
  expect(JSON.stringify(entries)).not.toContain("the payload");
  expect(JSON.stringify(entries)).not.toContain(token.split(".")[2]);
  expect(await wholeTrail(hub.owner, { kind: "token" })).toHaveLength(2);
  expect(await wholeTrail(hub.owner, { by: "Ann" })).toHaveLength(2);
  expect(await wholeTrail(hub.owner, { tenant: "other" })).toEqual([]);
  await expect(hub.owner.call("read_audit", { after: "x" })).rejects.toThrow('"after" is "x"');
});

test("a flood of denials is counted in a bounded number of entries, and pushes out nothing else", async () => {
  const hub = await startTestHub({ rules });
  const ann = await hub.agent("ann");
  await Promise.all(Array.from({ length: 1000 }, (_, index) => denied(ann, `prod.${Math.max(0, index - 499)}`)));
  const flood = await wholeTrail(hub.owner, { kind: "denial" });
  expect(flood).toHaveLength(101);
  expect(flood.at(-1)).toMatchObject({ times: 500, details: { topic: "prod.0" } });
  expect(flood[0]).toMatchObject({ times: 401, action: "other" });

  for (let minute = 0; minute < 102; minute++) {
    hub.clock.advance(MINUTE);
    await Promise.allSettled(
      Array.from({ length: 100 }, (_, n) => ann.call("send", { topic: `prod.${n}`, payload: 1 })),
    );
  }
  expect(await wholeTrail(hub.owner, { kind: "denial" })).toHaveLength(10_000);
  expect(await wholeTrail(hub.owner, { by: "owner" })).toMatchObject([{ action: "create_token" }]);
});

test("stats counts each tenant's messages since the hub started", async () => {
  const hub = await startTestHub({ rules, config: { limits: { payload_bytes: 1024 } } });
  const [ann, bob, cy] = await Promise.all([hub.agent("ann"), hub.agent("bob"), hub.agent("cy")]);
  for (const bus of [bob, cy]) await bus.call("subscribe", { topic: "news" });
  await ann.call("send", { topic: "news", payload: 1 });
  for (const _ of [1, 2]) await ann.call("send", { to: "bob", payload: 2, idempotency_key: "once" });
  await denied(ann, "prod.db");
  await expect(ann.call("send", { to: "bob", payload: "x".repeat(2000) })).rejects.toThrow();
  const { cursor } = await bob.call("receive", {});
  for (const _ of [1, 2]) await bob.call("ack", { cursor });
  hub.clock.advance(MINUTE);

  const { counters } = await hub.owner.call("stats", {});
  expect(counters).toMatchObject({ accepted: 2, delivered: 3, acknowledged: 2, refused: 2 });
  expect(Date.parse(counters.now) - Date.parse(counters.since)).toBe(MINUTE);
  expect((await hub.owner.call("stats", { tenant: "other" })).counters.accepted).toBe(0);
});

test("a purge of old tasks is listed once", async () => {
  const hub = await startTestHub();
  const { task } = await hub.owner.call("dispatch", { objective: "Review" });
  await hub.owner.call("cancel_task", { task_id: task.task_id });
  await hub.pass(31 * DAY);
  await hub.restart();
  expect(await wholeTrail(hub.owner, { kind: "purge" })).toMatchObject([{ action: "tasks", details: { count: 1 } }]);
});

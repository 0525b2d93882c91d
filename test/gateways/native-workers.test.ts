import type { AgentBus } from "@agentbus/client";
import { expect, it } from "vitest";
import { describeWith } from "../brokers/describe-with.ts";
import type { TestHubOptions } from "../support/test-hub.ts";
import { nativeClient, PATIENTLY, startBridged } from "./native.ts";
import { BIG, TASK } from "./streams.ts";

const topic = `${TASK}.pending`;

async function start(workers: object = {}, options?: TestHubOptions) {
  const bridged = await startBridged({ workers: [{ topic: "swarm.dev.>", concurrency: 2, ...workers }] }, options);
  const { native, alice } = bridged;
  const dispatch = async (more: object = {}) =>
    (await alice.call("dispatch", { topic, objective: "Review", ...more })).task.task_id;
  return {
    ...bridged,
    dispatch,
    offer: await native.follow("swarm.*.*.*.*.pending"),
    refusal: await native.follow("agentbus.refused.*"),
  };
}

const taskOf = async (bus: AgentBus, task_id: string, wait_ms = 0) =>
  (await bus.call("get_task", { task_id, wait_ms })).task;
const outcome = (bus: AgentBus, task_id: string) => taskOf(bus, task_id, 20_000);

describeWith("nats", "native workers", () => {
  it("get a claimed task once, and settle it with a failure, a retry and a result", async () => {
    const { hub, native, alice, dispatch, offer, refusal } = await start();
    const id = await dispatch({ context: BigInt(BIG), ticket_id: "T 1" });
    const first = await offer();
    expect(first.json()).toMatchObject({
      type: topic,
      taskid: id,
      data: { task: { instruction: "Review", worker: "nats-bridge" } },
    });
    expect(first.string()).toContain(`"context":${BIG}`);
    expect(first.headers?.get("Nats-Timeout")).toBe(String(Math.floor(hub.clock.now() / 1000) + 300));
    await native.answer(first, "failed", { error: "flaky" }, ["Nats-Ticket-Id"]);
    await expect.poll(() => taskOf(alice, id)).toMatchObject({ state: "pending", error: "flaky" });
    hub.clock.advance(1000);

    const second = await offer();
    await native.answer(first, "failed", "late", ["Agentbus-Task-Id", "Agentbus-Attempt"]);
    expect((await refusal()).json()).toMatchObject({ data: { error: { code: "lease_lost" } } });
    const allButTheId = second.headers?.keys().filter((name) => !/Msg-Id|Content-Type/.test(name));
    await native.answer(second, "done", `{"output":${BIG},"metrics":{"tokens":5}}`, allButTheId);
    expect(await outcome(alice, id)).toMatchObject({
      state: "done",
      attempt: 2,
      result: { output: BigInt(BIG), metrics: { tokens: 5 } },
    });

    await alice.send({ topic: "builds.last", payload: 1 });
    const subjects = async () => (await native.stored()).map(({ subject }) => subject);
    await expect.poll(subjects).toContain("builds.last");
    expect((await subjects()).filter((subject) => /(pending|done)$/.test(subject))).toEqual([
      topic,
      topic,
      `${TASK}.done`,
    ]);
  });

  it("are offered no more than the concurrency, by priority, and nothing that awaits approval", async () => {
    const { hub, native, dispatch, offer } = await start({ concurrency: 1 });
    const held = await dispatch({ topic: "swarm.dev.local.coder.wipe.pending" });
    await dispatch();
    let current = await offer();
    const [low, high] = [await dispatch({ priority: "low" }), await dispatch({ priority: "high" })];
    for (const id of [high, low, held]) {
      if (id === held) await hub.owner.call("approve", { id });
      await native.answer(current, "done", "ok");
      current = await offer();
      expect(current.headers?.get("Agentbus-Task-Id")).toBe(id);
    }
  });

  it("lose a task by silence, and keep it by progress", async () => {
    const { hub, native, alice, dispatch, offer } = await start({ timeout: "60s" });
    const id = await dispatch({ max_attempts: 1 });
    const offered = await offer();
    await expect.poll(() => taskOf(alice, id)).toHaveProperty("note");
    for (const note of ["a third", "two thirds"]) {
      hub.clock.advance(40_000);
      await native.answer(offered, "progress", { note });
      await expect.poll(() => taskOf(alice, id)).toMatchObject({ state: "processing", note });
    }
    const later = () => {
      hub.clock.advance(5000);
      return taskOf(alice, id);
    };
    await expect
      .poll(later, PATIENTLY)
      .toMatchObject({ state: "failed", error: "no native worker answered within 60 s" });
  });

  it("are told of a preemption and a cancel, after which their answer changes nothing", async () => {
    const { native, alice, dispatch, offer, refusal } = await start({ concurrency: 1 });
    const [preempted, cancelled] = [await native.follow(`${TASK}.preempted`), await native.follow(`${TASK}.cancelled`)];
    const lesser = await dispatch();
    await offer();
    const critical = await dispatch({ priority: "critical" });
    expect((await preempted()).json()).toMatchObject({ taskid: lesser });
    const urgent = await offer();
    await alice.call("cancel_task", { task_id: critical });
    expect((await cancelled()).json()).toMatchObject({ taskid: critical });
    expect((await offer()).json()).toMatchObject({ taskid: lesser, attempt: 1 });
    await native.answer(urgent, "done", "too late");
    expect((await refusal()).json()).toMatchObject({ data: { error: { code: "lease_lost" } } });
    expect(await taskOf(alice, critical)).toMatchObject({ state: "cancelled" });
  });

  it("keep their tasks while the hub or NATS restarts", async () => {
    const { hub, server, native, alice, dispatch, offer } = await start();
    const ids = [await dispatch(), await dispatch()];
    const [first, second] = [await offer(), await offer()];
    await hub.restart(() => native.answer(first, "done", "while the hub was away"));
    expect(await outcome(alice, ids[0] as string)).toMatchObject({
      attempt: 1,
      result: { output: "while the hub was away" },
    });
    await server.restart();
    const again = await nativeClient(server.port);
    await again.answer(second, "done", { verdict: "ship" });
    expect(await outcome(alice, ids[1] as string)).toMatchObject({
      attempt: 1,
      result: { output: { verdict: "ship" } },
    });
    expect((await again.stored()).filter(({ subject }) => subject === topic)).toHaveLength(2);
  });

  it("do a native planner's task, with the hub between them", async () => {
    const { native, alice, offer } = await start();
    await native.publish(topic, { specversion: "1.0", id: "plan-1", source: "/planner", type: topic, data: "Review" });
    expect((await offer()).headers?.has("Agentbus-Task-Id")).toBeFalsy();
    const offered = await offer();
    expect(offered.headers?.get("Nats-Ticket-Id")).toBe("plan-1");
    await native.answer(offered, "failed", { error: "no such PR", retry: false, attempt: null });
    expect(await outcome(alice, offered.json<{ taskid: string }>().taskid)).toMatchObject({
      state: "failed",
      attempt: 1,
    });
  });
});

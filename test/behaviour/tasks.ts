import { HOUR, MINUTE, SECOND } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { range, reached, refusal, type StartHub } from "./steps.ts";
import { claim, current, dispatch, nothingToClaim, told } from "./tasks-steps.ts";

export function taskTests(start: StartHub) {
  async function team(options?: Parameters<StartHub>[0]) {
    const hub = await start(options);
    return { hub, planner: await hub.agent("planner"), ann: await hub.agent("ann"), bob: await hub.agent("bob") };
  }

  test("each change of state is an event, and the outcome reaches even a full mailbox", async () => {
    const { planner, ann, bob } = await team({ config: { limits: { mailbox_messages: 3 } } });
    await bob.subscribe({ topic: "swarm.fleet.>" });
    for (const payload of range(3)) await ann.send({ to: "planner", payload });
    await dispatch(planner, "count", { context: { big: 2n ** 63n }, constraints: ["quickly"] });
    const { task, held } = await claim(ann);
    expect(task).toMatchObject({ instruction: "count", context: { big: 2n ** 63n }, attempt: 1, worker: "ann" });
    await ann.call("complete", { ...held, output: 2n ** 62n, metrics: { tokens: 3 } });
    const signals = (await bob.receive()).messages.map(({ topic }) => topic?.split(".").at(-1));
    expect(signals).toEqual(["pending", "processing", "done"]);
    expect((await planner.receive()).messages.at(-1)).toMatchObject({
      sender: "agentbus",
      meta: { kind: "task", signal: "done" },
      payload: { task: { state: "done", result: { output: 2n ** 62n, metrics: { tokens: 3 } } } },
    });
  });

  test("of 20 racing claims one wins, a late completion is refused, and a finished task never returns", async () => {
    const { hub, planner, bob } = await team();
    const { task_id } = await dispatch(planner, "once");
    const owner = hub.client();
    const replies = await Promise.all(range(20).map((n) => owner.as(`w${n}`).call("claim", { lease_ms: MINUTE })));
    const winners = replies.filter(({ task }) => task);
    expect(winners).toHaveLength(1);
    const late = { task_id, lease: winners[0]?.lease as string, agent_id: winners[0]?.task?.worker, output: "late" };
    await hub.pass(MINUTE);
    const { held } = await claim(bob);
    await expect(hub.owner.call("complete", late)).rejects.toMatchObject(refusal("lease_lost", "ran out"));
    const first = await bob.call("complete", { ...held, output: "first" });
    expect(await bob.call("complete", { ...held, output: "second" })).toMatchObject({ task: first.task });
    await hub.restart();
    await hub.pass(2 * HOUR);
    expect(await nothingToClaim(bob)).toBe(true);
    expect(await told(planner)).toMatchObject([{ attempt: 2, result: { output: "first" } }]);
    await expect(planner.call("retry_task", { task_id })).rejects.toMatchObject(refusal("conflict"));
  });

  test("priority is strict across topics, and order ignores a clock that jumps back", async () => {
    const { hub, planner, ann } = await team();
    await dispatch(planner, "low", { priority: "low" });
    await dispatch(planner, "first");
    hub.clock.advance(-MINUTE);
    await dispatch(planner, "second", { kind: "review" });
    await Promise.all(range(1000).map((n) => dispatch(planner, `filler ${n}`)));
    await dispatch(planner, "high", { priority: "high", kind: "test" });
    await dispatch(planner, "elsewhere", { priority: "critical", topic: "swarm.dev.sandbox.coder.fix.pending" });
    await hub.restart();
    const order: string[] = [];
    for (const _ of range(4)) order.push((await claim(ann)).task.instruction);
    expect(order).toEqual(["high", "first", "second", "filler 0"]);
  });

  test("the worker that has waited longest is first, whatever its pattern", async () => {
    const { planner, ann, bob } = await team();
    const bobs = claim(bob, { topic: "swarm.>", wait_ms: MINUTE });
    await reached(bob);
    const anns = claim(ann, { wait_ms: MINUTE });
    await reached(ann);
    expect((await planner.dispatch({ objective: "one" })).matching_workers).toBe(2);
    await dispatch(planner, "two");
    expect([(await bobs).task.instruction, (await anns).task.instruction]).toEqual(["one", "two"]);
  });

  test("a lease of hours is renewed, survives a restart, and is nobody else's to use", async () => {
    const { hub, planner, ann, bob } = await team();
    await dispatch(planner, "long");
    const { task, held } = await claim(ann, { lease_ms: 3 * HOUR, idempotency_key: "k" });
    await hub.pass(2 * HOUR);
    await ann.call("progress", { ...held, note: "half" });
    await hub.restart();
    await hub.pass(2 * HOUR);
    expect(await nothingToClaim(bob)).toBe(true);
    expect((await claim(ann, { idempotency_key: "k" })).held).toEqual(held);
    expect(await current(planner, task)).toMatchObject({ state: "processing", note: "half" });
    await expect(bob.call("complete", { ...held, output: 1 })).rejects.toMatchObject(refusal("lease_lost"));
    await ann.call("complete", { ...held, output: 1 });
  });

  test("failures are retried with backoff, then become a dead letter that a redrive returns to pending", async () => {
    const { hub, planner, ann } = await team();
    await dispatch(planner, "flaky");
    const { held } = await claim(ann);
    const answer = await ann.call("fail", { ...held, error: "first" });
    expect(await nothingToClaim(ann)).toBe(true);
    await hub.pass(SECOND);
    await ann.call("release", (await claim(ann)).held);
    await ann.call("fail", { ...(await claim(ann)).held, error: "second" });
    await hub.pass(SECOND);
    expect(await nothingToClaim(ann)).toBe(true);
    await hub.pass(SECOND);
    await ann.call("fail", { ...(await claim(ann)).held, error: "third" });
    expect((await ann.call("fail", { ...held, error: "first" })).task).toEqual(answer.task);
    expect(await told(planner)).toMatchObject([{ state: "failed", attempt: 3, error: "third" }]);
    const { dead_letters } = await hub.owner.call("read_dlq", {});
    expect(dead_letters).toMatchObject([{ reason: "task_failed", detail: "third", recipient: "planner" }]);
    expect((await hub.owner.call("redrive", { all: true })).count).toBe(1);
    expect((await claim(ann)).task).toMatchObject({ instruction: "flaky", attempt: 4 });
  });

  test("the dispatcher is told once that nobody has claimed in time, and the task still waits", async () => {
    const { hub, planner, ann } = await team();
    await dispatch(planner, "soon", { claim_by: new Date(hub.clock.now() + MINUTE).toISOString() });
    await hub.pass(MINUTE);
    await hub.restart();
    await hub.pass(MINUTE);
    expect((await planner.receive()).messages).toMatchObject([{ meta: { signal: "overdue" } }]);
    expect((await claim(ann)).task.overdue).toBe(true);
  });

  test("a critical task stops the one busy worker on the lowest priority, which spends no attempt", async () => {
    const { planner, ann, bob } = await team();
    await dispatch(planner, "normal");
    const low = await dispatch(planner, "low", { priority: "low" });
    const [anns, bobs] = [await claim(ann), await claim(bob)];
    const waiting = bob.call("progress", { ...bobs.held, wait_ms: MINUTE });
    await dispatch(planner, "fire", { priority: "critical" });
    expect((await waiting).stop).toBe("preempted");
    expect((await ann.call("progress", anns.held)).stop).toBeUndefined();
    await bob.call("release", bobs.held);
    expect((await claim(bob)).task.instruction).toBe("fire");
    expect(await current(planner, low)).toMatchObject({
      state: "pending",
      attempt: 0,
      attempts: [{ outcome: "preempted" }],
    });
  });

  test("a critical task stops nobody while a worker is free, unless that one never comes", async () => {
    const { hub, planner, ann, bob } = await team();
    await dispatch(planner, "normal");
    const { task, held } = await claim(ann);
    expect(await nothingToClaim(bob)).toBe(true);
    await dispatch(planner, "fire", { priority: "critical" });
    expect((await ann.call("progress", held)).stop).toBeUndefined();
    await hub.pass(5 * SECOND);
    expect((await ann.call("progress", held)).stop).toBe("preempted");
    await hub.pass(30 * SECOND);
    expect(await current(planner, task)).toMatchObject({ state: "pending", attempt: 0 });
  });

  test("a repeated dispatch adds nothing, and the same key with other content is a conflict", async () => {
    const { hub, planner } = await team();
    const input = { objective: "one", idempotency_key: "k" };
    const [first, second] = await Promise.all([planner.dispatch(input), planner.dispatch(input)]);
    await hub.restart();
    const repeat = { duplicate: true, task: { task_id: first.task.task_id } };
    expect([second, await planner.dispatch(input)]).toMatchObject([repeat, repeat]);
    await expect(planner.dispatch({ ...input, objective: "two" })).rejects.toMatchObject(refusal("conflict"));
  });
}

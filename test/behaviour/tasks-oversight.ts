import { DAY, MINUTE } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { range, refusal, type StartHub } from "./steps.ts";
import { claim, current, dispatch, nothingToClaim, told } from "./tasks-steps.ts";

const ALLOW = { action: "*", effect: "allow" };
const LOCAL = "swarm.ops.local.shell.run.pending";

export function taskOversightTests(start: StartHub) {
  test("a held task waits across a restart for an operator, whose decision is recorded", async () => {
    const hub = await start();
    const [planner, ann] = [await hub.agent("planner"), await hub.agent("ann")];
    const [yes, no] = [
      await dispatch(planner, "yes", { topic: LOCAL }),
      await dispatch(planner, "no", { topic: LOCAL }),
    ];
    await hub.restart();
    expect(await nothingToClaim(ann, { topic: ">" })).toBe(true);
    await expect(planner.call("approve", { id: yes.task_id })).rejects.toMatchObject(refusal("forbidden"));
    expect((await hub.owner.call("list_approvals", {})).approvals.map(({ id }) => id)).toEqual([
      no.task_id,
      yes.task_id,
    ]);
    await hub.owner.call("approve", { id: yes.task_id });
    await hub.owner.call("deny", { id: no.task_id, reason: "too risky" });
    expect((await claim(ann, { topic: ">" })).task).toMatchObject({
      instruction: "yes",
      approval: { decision: "approved" },
    });
    expect(await told(planner)).toMatchObject([
      { state: "cancelled", approval: { decision: "denied", reason: "too risky" } },
    ]);
    await expect(hub.owner.call("approve", { id: no.task_id })).rejects.toMatchObject(refusal("conflict"));
    expect((await planner.call("retry_task", { task_id: no.task_id })).task.state).toBe("held");
    const { entries } = await hub.owner.call("read_audit", { kind: "approval" });
    expect(entries).toContainEqual(
      expect.objectContaining({ action: "deny", details: expect.objectContaining({ topic: LOCAL }) }),
    );
  });

  test("a wider pattern, a look-up or another tenant never gets round the policy", async () => {
    const secret = { agent: "intern", topic: "swarm.hr.>", effect: "deny" };
    const hub = await start({ rules: [{ action: "bus.*", ...secret }, ALLOW] });
    const [planner, intern] = [await hub.agent("planner"), await hub.agent("intern")];
    const topic = "swarm.hr.cluster.any.pay.pending";
    const task = await dispatch(planner, "secret", { topic, priority: "high" });
    await dispatch(planner, "open");
    await expect(dispatch(intern, "mine", { topic })).rejects.toMatchObject(refusal("policy_denied"));
    await expect(claim(intern, { topic })).rejects.toMatchObject(refusal("policy_denied"));
    expect((await claim(intern, { topic: ">" })).task.instruction).toBe("open");
    expect(await nothingToClaim(intern, { topic: ">" })).toBe(true);
    expect((await intern.call("list_tasks", {})).tasks).toMatchObject([{ instruction: "open" }]);
    const stranger = await hub.agent("planner", { tenant: "other" });
    for (const bus of [intern, stranger]) await expect(current(bus, task)).rejects.toMatchObject(refusal("not_found"));
    expect(await nothingToClaim(stranger)).toBe(true);
  });

  test("only its dispatcher or an operator cancels a task, and its worker is told to stop", async () => {
    const hub = await start();
    const [planner, ann] = [await hub.agent("planner"), await hub.agent("ann")];
    const { task_id } = await dispatch(planner, "stop me");
    const { held } = await claim(ann);
    await expect(ann.call("cancel_task", { task_id })).rejects.toMatchObject(refusal("forbidden", "planner"));
    const waits = [ann.call("progress", { ...held, wait_ms: MINUTE }), planner.outcome(task_id)];
    await planner.call("cancel_task", { task_id });
    expect(await Promise.all(waits)).toMatchObject([{ stop: "cancelled" }, { state: "cancelled" }]);
    await expect(ann.call("complete", { ...held, output: 1 })).rejects.toMatchObject(
      refusal("lease_lost", "cancelled"),
    );
    await expect(ann.call("retry_task", { task_id })).rejects.toMatchObject(refusal("forbidden"));
  });

  test("a judge retries what fails, which takes its dead letter away", async () => {
    const hub = await start();
    const [planner, ann, judge] = [await hub.agent("planner"), await hub.agent("ann"), await hub.agent("judge")];
    await judge.subscribe({ topic: "*.*.*.*.*.failed" });
    const { task_id } = await dispatch(planner, "judged", { max_attempts: 1 });
    const retrying = judge.receive({ wait_ms: MINUTE }).then(() => judge.call("retry_task", { task_id }));
    await ann.call("fail", { ...(await claim(ann)).held, error: "no" });
    await retrying;
    expect((await claim(ann)).task.attempt).toBe(2);
    expect((await hub.owner.call("read_dlq", {})).dead_letters).toEqual([]);
  });

  test("a judge's retry gets round neither its own rules nor the dispatcher's", async () => {
    const hub = await start({ rules: [ALLOW] });
    const [planner, judge] = [await hub.agent("planner"), await hub.agent("judge")];
    const { task_id } = await dispatch(planner, "judged", { max_attempts: 1 });
    await judge.call("fail", { ...(await claim(judge)).held, error: "no" });
    for (const agent of ["judge", "planner"]) {
      hub.setRules([{ action: "bus.dispatch", agent, effect: "deny" }, ALLOW]);
      await expect(judge.call("retry_task", { task_id })).rejects.toMatchObject(refusal("policy_denied", agent));
    }
    hub.setRules([{ action: "bus.dispatch", agent: "planner", effect: "approve" }, ALLOW]);
    expect((await judge.call("retry_task", { task_id })).task.state).toBe("held");
  });

  test("children take their parent's ticket and trace, and lists page through open and ended tasks", async () => {
    const planner = await (await start()).agent("planner");
    const root = await dispatch(planner, "0", { trace_id: "t-1" });
    for (const n of range(4)) {
      const { task_id } = await dispatch(planner, `${n + 1}`, { parent: root.task_id });
      if (n % 2 === 0) await planner.call("cancel_task", { task_id });
    }
    await dispatch(planner, "5");
    const listed = async (filters: object, after?: string): Promise<string> => {
      const { tasks, next } = await planner.call("list_tasks", { ...filters, limit: 2, after });
      return tasks.map(({ instruction }) => instruction).join("") + (next ? await listed(filters, next) : "");
    };
    const filters = [
      {},
      { ticket_id: root.ticket_id },
      { trace_id: "t-1" },
      { state: "cancelled" },
      { state: "pending" },
    ];
    expect(await Promise.all(filters.map((each) => listed(each)))).toEqual(["543210", "43210", "43210", "31", "5420"]);
  });

  test("a tenant has a limit on unfinished tasks, and finished ones go after 30 days", async () => {
    const hub = await start({ config: { limits: { tenant_tasks: 2 } } });
    const planner = hub.owner;
    const outcomes = await Promise.allSettled(range(3).map((n) => dispatch(planner, `${n}`, { ticket_id: "t" })));
    expect(outcomes.filter(({ status }) => status === "rejected")).toMatchObject([{ reason: refusal("too_large") }]);
    const { task, held } = await claim(planner);
    await planner.call("complete", { ...held, output: null });
    await dispatch(planner, "room again");
    await hub.pass(29 * DAY);
    expect((await current(planner, task)).result).toEqual({ output: null });
    await hub.pass(2 * DAY);
    await expect(current(planner, task)).rejects.toMatchObject(refusal("not_found"));
    expect((await planner.call("list_tasks", {})).tasks).toHaveLength(2);
  });

  test("a wrong topic is explained", async () => {
    const planner = await (await start({ config: { zones: ["gpu"] } })).agent("planner");
    const mistakes = {
      "swarm.dev.coder.pending": "4 of the six segments",
      "swarm.dev.cluster.coder.fix.done": "end it in pending",
      "swarm.dev.clustr.coder.fix.pending": 'zones.*"cluster"',
    };
    for (const [topic, remedy] of Object.entries(mistakes)) {
      await expect(dispatch(planner, "x", { topic })).rejects.toMatchObject(refusal("invalid_request", remedy));
    }
    await dispatch(planner, "x", { topic: "swarm.dev.gpu.coder.fix.pending" });
    await expect(claim(planner, { topic: "swarm.dev" })).rejects.toMatchObject(
      refusal("invalid_request", "fits no task"),
    );
    await expect(planner.send({ topic: LOCAL, payload: 1 })).rejects.toMatchObject(
      refusal("invalid_request", "dispatch"),
    );
  });

  test("a heartbeat is seen live under one segment for its agent, and is not stored", async () => {
    const hub = await start();
    const [worker, watcher] = [await hub.agent("gpt-4.1"), await hub.agent("watcher")];
    const feed = await watcher.listen({ topic: "swarm.core.cluster.*.status.heartbeat" });
    await worker.call("heartbeat", { status: "busy", load: 0.5 });
    expect((await feed[Symbol.asyncIterator]().next()).value.message).toMatchObject({
      topic: "swarm.core.cluster.gpt-4~1.status.heartbeat",
      payload: { agent_id: "gpt-4.1", status: "busy", load: 0.5 },
    });
    expect((await watcher.call("history", {})).messages).toEqual([]);
  });
}

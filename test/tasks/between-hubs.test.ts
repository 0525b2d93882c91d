import { RawJson } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { eventually, refusal } from "../behaviour/steps.ts";
import { claim, current, dispatch, nothingToClaim, told } from "../behaviour/tasks-steps.ts";
import { link, type MeshHub, settled, startHubs, startMeshHub, startPair } from "../federation/mesh.ts";

const AT_PARIS = { scope: "commons", hub: "paris" } as const;
const ALLOW = { action: "*", effect: "allow" };
const WAIT = { wait_ms: 60_000 };

async function pairWith(rules: object[], config: object = {}) {
  const [berlin, paris] = await Promise.all([startMeshHub("berlin", { config }), startMeshHub("paris", { rules })]);
  link(berlin, paris);
  return { berlin, paris, planner: await berlin.agent("planner"), ann: await paris.agent("ann") };
}

const heldAt = (hub: MeshHub) =>
  eventually(async () => {
    const { approvals } = await hub.owner.call("list_approvals", {});
    expect(approvals).toHaveLength(1);
    return approvals[0]?.id as string;
  });

test("a task runs at the other hub once approved there, and its outcome returns", async () => {
  const { berlin, paris } = await startPair();
  const [planner, ann] = [await berlin.agent("planner"), await paris.agent("ann")];
  const { task_id } = await dispatch(planner, "translate", { ...AT_PARIS, context: { n: 2n ** 63n }, trace_id: "t" });
  await paris.owner.call("approve", { id: await heldAt(paris) });
  expect(await nothingToClaim(berlin.owner)).toBe(true);
  const { task, held } = await claim(ann);
  expect(task).toMatchObject({ dispatcher: "planner@berlin", context: { n: 2n ** 63n }, trace_id: "t" });
  await ann.call("complete", { ...held, output: "voilà" });
  await planner.outcome(task_id);
  expect(await told(planner)).toMatchObject([
    { task_id, worker: "ann@paris", attempt: 1, result: { output: "voilà" } },
  ]);
});

test("a private task stays home, and an unknown hub is refused at once", async () => {
  const { planner } = await pairWith([ALLOW]);
  await expect(dispatch(planner, "x", { hub: "paris" })).rejects.toMatchObject(refusal("not_commons"));
  await expect(dispatch(planner, "x", { ...AT_PARIS, hub: "rome" })).rejects.toMatchObject(refusal("unknown_hub"));
});

test.each(["bus.dispatch", "bus.send"])(
  "a refusal at the other hub's %s gate fails the task, and a retry can succeed",
  async (action) => {
    const { berlin, paris, planner, ann } = await pairWith([{ action, agent: "*@berlin", effect: "deny" }, ALLOW]);
    const { task_id } = await dispatch(planner, "x", AT_PARIS);
    expect(await planner.outcome(task_id)).toMatchObject({ state: "failed", error: expect.stringContaining(action) });
    await eventually(async () => expect((await berlin.owner.call("read_dlq", {})).counts).toEqual({ task_failed: 1 }));
    paris.setRules([ALLOW]);
    await planner.call("retry_task", { task_id });
    await ann.call("complete", { ...(await claim(ann, WAIT)).held, output: 1 });
    expect((await planner.outcome(task_id)).state).toBe("done");
  },
);

test("a cancel stops the worker at the other hub", async () => {
  const { planner, ann } = await pairWith([ALLOW]);
  const { task_id } = await dispatch(planner, "x", AT_PARIS);
  const { held } = await claim(ann, WAIT);
  await planner.call("cancel_task", { task_id });
  expect((await ann.call("progress", { ...held, ...WAIT })).stop).toBe("cancelled");
});

test("a result too large for the dispatcher's hub fails the task there", async () => {
  const { planner, ann } = await pairWith([ALLOW], { limits: { payload_bytes: 2000 } });
  const { task_id } = await dispatch(planner, "x", AT_PARIS);
  await ann.call("complete", { ...(await claim(ann, WAIT)).held, output: "x".repeat(3000) });
  expect(await planner.outcome(task_id)).toMatchObject({ state: "failed", error: expect.stringContaining("result") });
});

test("a link that never delivers fails the task", async () => {
  const { berlin, paris, planner } = await pairWith([ALLOW]);
  await paris.stop();
  const task = await dispatch(planner, "x", AT_PARIS);
  await berlin.pass(8 * 24 * 3_600_000);
  expect(await planner.outcome(task.task_id)).toMatchObject({
    state: "failed",
    error: expect.stringContaining("did not reach"),
  });
});

test("only its dispatcher or an operator sends a failed task out again", async () => {
  const { berlin, planner } = await pairWith([{ action: "bus.dispatch", effect: "deny" }, ALLOW]);
  const { task_id } = await dispatch(planner, "x", AT_PARIS);
  await planner.outcome(task_id);
  const judge = await berlin.agent("judge");
  await expect(judge.call("retry_task", { task_id })).rejects.toMatchObject(refusal("forbidden", "planner"));
});

async function viaRome(rules: object[], config: object = {}) {
  const [berlin, rome, paris] = await Promise.all([
    startMeshHub("berlin", { config }),
    startMeshHub("rome"),
    startMeshHub("paris", { rules }),
  ]);
  link(berlin, rome, { transit: true, reaches: ["paris"] }, { transit: true });
  link(paris, rome, { transit: true, reaches: ["berlin"] }, { transit: true });
  return { rome, planner: await berlin.agent("planner"), ann: await paris.agent("ann") };
}

test("a task that is refused beyond a transit hub fails, and leaves nothing there to redrive", async () => {
  const { rome, planner } = await viaRome([{ action: "bus.send", agent: "*@berlin", effect: "deny" }, ALLOW]);
  const { task_id } = await dispatch(planner, "x", AT_PARIS);
  expect(await planner.outcome(task_id)).toMatchObject({ state: "failed", error: expect.stringContaining("bus.send") });
  await eventually(async () => expect((await rome.owner.call("read_dlq", {})).dead_letters).toEqual([]));
});

test("a result that is refused beyond a transit hub fails the task", async () => {
  const { planner, ann } = await viaRome([ALLOW], { limits: { payload_bytes: 2000 } });
  const { task_id } = await dispatch(planner, "x", AT_PARIS);
  await ann.call("complete", { ...(await claim(ann, WAIT)).held, output: "x".repeat(3000) });
  expect(await planner.outcome(task_id)).toMatchObject({ state: "failed", error: expect.stringContaining("result") });
});

test("no other hub, and no agent at that hub, can settle it", async () => {
  const [berlin, paris, rome] = await startHubs("berlin", "paris", "rome");
  link(berlin, paris);
  link(berlin, rome);
  const task = await dispatch(berlin.owner, "x", AT_PARIS);
  const meta = { kind: "task_report", task_id: task.task_id, run: 0, state: "done" };
  const report = { to: "agentbus@berlin", scope: "commons", payload: { output: 1 }, meta } as const;
  await expect(paris.owner.send(report)).rejects.toMatchObject(refusal("invalid_request"));
  const reportFrom = (hub: MeshHub, output: string, more: object = {}) =>
    hub.engine.core.parts.intake.accept({
      tenant: "default",
      header: { sender: "agentbus", to: report.to, scope: "commons" },
      payload: new RawJson(JSON.stringify({ output })),
      meta: new RawJson(JSON.stringify({ ...meta, ...more })),
    });
  await reportFrom(rome, "from rome");
  await reportFrom(rome, "", { kind: "task_returned", what: "request", hub: "paris", seal: "guess", detail: "no" });
  await settled(rome);
  await reportFrom(paris, "from paris");
  await berlin.owner.outcome(task.task_id);
  expect((await current(berlin.owner, task)).result).toEqual({ output: "from paris" });
});

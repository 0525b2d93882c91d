import { SECOND } from "@agentbus/protocol";
import { BusLogUnavailable } from "@agentbus/storage";
import { describe, expect, test, vi } from "vitest";
import { eventually, refusal } from "../behaviour/steps.ts";
import { claim, current, dispatch, nothingToClaim, told } from "../behaviour/tasks-steps.ts";
import { startTestHub } from "../support/test-hub.ts";

const HELD_UP = refusal("unavailable");

describe.each([
  { fate: "lost", isStored: false },
  { fate: "stored all the same", isStored: true },
])("after a commit that failed and was $fate", ({ isStored }) => {
  async function start() {
    const hub = await startTestHub();
    const { storage } = hub.engine.context;
    const commit = storage.commit;
    let fails = false;
    vi.spyOn(storage, "commit").mockImplementation(async (given) => {
      if (!fails || !given.stateWrites?.some(({ key }) => key.startsWith("task-"))) return commit(given);
      fails = false;
      if (isStored) await commit(given);
      throw new BusLogUnavailable("the disk failed");
    });
    const failNext = () => {
      fails = true;
    };
    return { hub, failNext, planner: hub.client({ agent: "planner" }), ann: hub.client({ agent: "ann" }) };
  }

  test("a repeated dispatch makes one task", async () => {
    const { failNext, planner, ann } = await start();
    failNext();
    await expect(dispatch(planner, "x", { idempotency_key: "k" })).rejects.toMatchObject(HELD_UP);
    const { task_id } = await dispatch(planner, "x", { idempotency_key: "k" });
    expect((await claim(ann)).task.task_id).toBe(task_id);
    expect(await nothingToClaim(ann)).toBe(true);
  });

  test("a repeated claim gets its task at once, on the first attempt", async () => {
    const { failNext, planner, ann } = await start();
    const { task_id } = await dispatch(planner, "x", { max_attempts: 1 });
    failNext();
    await expect(claim(ann, { idempotency_key: "k" })).rejects.toMatchObject(HELD_UP);
    expect((await claim(ann, { idempotency_key: "k" })).task).toMatchObject({ task_id, attempt: 1 });
  });

  test("a task whose claim is never repeated goes to another worker", async () => {
    const { hub, failNext, planner, ann } = await start();
    const { task_id } = await dispatch(planner, "x");
    failNext();
    await expect(claim(ann, { lease_ms: SECOND })).rejects.toMatchObject(HELD_UP);
    const { task } = await eventually(async () => {
      await hub.pass(SECOND);
      return claim(planner);
    });
    expect(task).toMatchObject({ task_id, attempt: isStored ? 2 : 1 });
  });

  test("a repeated completion ends the task once, and its dispatcher hears once", async () => {
    const { failNext, planner, ann } = await start();
    const task = await dispatch(planner, "x");
    const { held } = await claim(ann);
    failNext();
    await expect(ann.call("complete", { ...held, output: 1 })).rejects.toMatchObject(HELD_UP);
    await ann.call("complete", { ...held, output: 1 });
    expect(await current(planner, task)).toMatchObject({ state: "done", attempts: [{ outcome: "done" }] });
    expect(await told(planner)).toMatchObject([{ result: { output: 1 } }]);
  });

  test("a repeated failure leaves one dead letter", async () => {
    const { hub, failNext, planner, ann } = await start();
    await dispatch(planner, "x", { max_attempts: 1 });
    const { held } = await claim(ann);
    failNext();
    await expect(ann.call("fail", { ...held, error: "no" })).rejects.toMatchObject(HELD_UP);
    await ann.call("fail", { ...held, error: "no" });
    await hub.pass(SECOND);
    await eventually(async () => expect((await hub.owner.call("read_dlq", {})).counts).toEqual({ task_failed: 1 }));
    expect(await told(planner)).toMatchObject([{ state: "failed" }]);
  });
});

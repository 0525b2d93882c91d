import { expect, test } from "vitest";
import { startTestHub } from "../support/test-hub.ts";

test("a task that is stored but not yet confirmed counts once against the tenant's limit", async () => {
  const hub = await startTestHub({ config: { limits: { tenant_tasks: 2 } } });
  const { doors, events } = hub.engine;
  const caller = await hub.engine.authenticate(`Bearer ${await hub.token("planner")}`);
  const dispatch = () => doors.call(caller, "dispatch", { objective: "review" });
  const meanwhile = new Promise((resolve) => events.once("task", () => resolve(Promise.all([dispatch(), dispatch()]))));
  expect(await dispatch()).toMatchObject({ ok: true });
  expect(await meanwhile).toMatchObject([{ ok: true }, { error: { code: "too_large" } }]);
});

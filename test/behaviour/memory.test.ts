import { expect, test } from "vitest";
import { startTestHub, type TestHubOptions } from "../support/test-hub.ts";
import { drain } from "./steps.ts";
import { behaviourSuite } from "./suite.ts";

const startInMemory = (options: TestHubOptions = {}) =>
  startTestHub({ ...options, env: { ...options.env, AGENT_BUS_LOG_BACKEND: "memory" } });

// This backend keeps nothing across a restart, so here the suite's restarts leave the hub running.
behaviourSuite(async (options) => Object.assign(await startInMemory(options), { restart: async () => {} }));

test("it says at start that nothing survives a restart, and nothing does", async () => {
  const hub = await startInMemory();
  expect(hub.logs).toContainEqual(
    expect.objectContaining({ msg: expect.stringContaining("nothing survives a restart") }),
  );
  await hub.owner.send({ to: "bob", payload: 1 });
  await hub.restart();
  expect(await drain(hub.owner.as("bob"))).toEqual([]);
});

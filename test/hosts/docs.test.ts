import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { ACTIONS } from "@agentbus/protocol/actions";
import { expect, test } from "vitest";
import { cleanEnvironment } from "../support/hub-process.ts";
import { overStdio } from "../support/mcp-clients.ts";
import { startTestHub } from "../support/test-hub.ts";

const ROOT = fileURLToPath(new URL("../../", import.meta.url));

const read = (path: string) => readFileSync(ROOT + path, "utf8");

test("the examples for agent builders run", async () => {
  const hub = await startTestHub();
  await hub.owner.send({ to: "researcher", payload: "hi" });
  const options = { cwd: ROOT, env: cleanEnvironment({ AGENT_BUS_HOME: hub.home }) };
  for (const [, code = ""] of read("docs/agents/builders.md").matchAll(/```js\n(.*?)```/gs)) {
    await promisify(execFile)(process.execPath, ["--input-type=module", "-e", code], options);
  }
  expect((await hub.owner.as("researcher").call("peek", {})).unread).toBe(0);
  expect((await hub.owner.call("status", {})).topics).toMatchObject([{ subscribers: 3 }]);
});

test("the bus-only preset keeps results small", async () => {
  const hub = await startTestHub();
  const [, ...args] = JSON.parse(read("config/bus-only.mcp.json")).mcpServers.agentbus.args;
  const small = await overStdio("old", { home: hub.home, args });
  await hub.owner.send({ to: (await small.call("bus_join")).agent_id, payload: "x".repeat(9000) });
  for (const text of [await small.text("bus_check"), await small.text("graph_bus", { action: "help" })]) {
    expect(JSON.parse(text).ok).toBe(true);
    expect(Buffer.byteLength(text)).toBeLessThanOrEqual(4000);
  }
});

test("the coordinator's prompt names only actions that an agent may run", () => {
  const named = [...read("config/coordinator-prompt.md").matchAll(/`(\w+)`/g)].map(
    ([, name]) => ACTIONS[name as "send"]?.role,
  );
  expect(new Set(named)).toEqual(new Set(["agent"]));
});

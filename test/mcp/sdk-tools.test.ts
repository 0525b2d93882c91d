import { type BusToolsOptions, busTools, prepareSwarm, swarmTopic } from "@agentbus/client";
import { ACTIONS } from "@agentbus/protocol/actions";
import { expect, test } from "vitest";
import { payloads, refusal } from "../behaviour/steps.ts";
import { startTestHub, type TestHub } from "../support/test-hub.ts";

/** Tools made from the owner's client, called as a framework would. */
async function toolsOf(hub: TestHub, options: BusToolsOptions) {
  const { tools, acknowledge } = await busTools(hub.client(), options);
  const call = async (name: string, args?: object) =>
    JSON.parse((await tools.find((tool) => tool.name === name)?.execute(args)) as string);
  return { call, acknowledge, act: (action: string, params?: object) => call("graph_bus", { action, params }) };
}

test("tools made from the owner's client have one agent's rights, unless told otherwise", async () => {
  const hub = await startTestHub();
  const { msg_group } = await hub.owner.as("alice").send({ to: "carol", payload: "private" });
  await expect(busTools(hub.client())).rejects.toThrow("name the agent");
  const { act, call } = await toolsOf(hub, { agent: "bob" });
  expect((await act("create_token", { name: "x" })).error).toEqual(refusal("forbidden"));
  expect((await call("bus_peers", { action: "create_token", name: "x" })).error).toEqual(refusal("invalid_request"));
  for (const claim of [{ agent_id: "owner" }, { sender: "carol" }, { tenant: "other" }]) {
    expect((await act("history", claim)).error).toEqual(refusal("forbidden"));
  }
  expect((await act("history")).messages).toEqual([]);
  expect((await act("read", { msg_group })).error).toEqual(refusal("not_found"));
  expect((await act("whoami")).roles).toEqual(["agent"]);
  expect(payloads(await (await toolsOf(hub, { operator: true })).act("history"))).toEqual(["private"]);
});

test("tools made from the owner's client neither run nor list any action beyond an agent's", async () => {
  const { act } = await toolsOf(await startTestHub(), { agent: "bob" });
  const { actions } = await act("help");
  const listed = Array.isArray(actions) ? actions : Object.keys(actions);
  for (const [name, { role }] of Object.entries(ACTIONS)) {
    const isAgents = role === "agent" || role === "any";
    expect(listed.includes(name), name).toBe(isAgents);
    if (!isAgents) expect((await act(name)).error, name).toEqual(refusal("forbidden", `needs the ${role} role`));
    for (const claim of [{ agent_id: "owner" }, { sender: "owner" }, { tenant: "other" }]) {
      expect((await act(name, claim)).error, name).toEqual(refusal("forbidden"));
    }
  }
});

test("tools made from the owner's client cannot see or steer what belongs to others", async () => {
  const hub = await startTestHub();
  const alice = hub.owner.as("alice");
  const { task_id } = (await alice.dispatch({ objective: "private", topic: "swarm.fleet.local.any.develop.pending" }))
    .task;
  const { msg_group } = await alice.send({ to: "carol", payload: "private" });
  await alice.call("lock", { name: "deploy" });
  const { act } = await toolsOf(hub, { agent: "bob" });
  for (const action of ["cancel_task", "retry_task"]) expect((await act(action, { task_id })).ok, action).toBe(false);
  expect((await act("trace", { msg_group })).error).toEqual(refusal("not_found"));
  expect((await act("unlock", { name: "deploy" })).released).toBe(0);
  expect((await alice.call("get_task", { task_id })).task.state).toBe("held");
});

test("the tools keep the cursor, and acknowledge a batch only when the run goes on or ends", async () => {
  const hub = await startTestHub();
  await hub.owner.send({ to: "bob", payload: "hi" });
  await (await toolsOf(hub, { agent: "bob" })).call("bus_check");
  const { call, acknowledge } = await toolsOf(hub, { agent: "bob" });
  expect(payloads(await call("bus_check"))).toEqual(["hi"]);
  await acknowledge();
  expect((await hub.owner.as("bob").call("peek", {})).unread).toBe(0);
});

test("a wave of sub-agents misses nothing that was said before they started", async () => {
  const hub = await startTestHub();
  const lead = await hub.agent("lead");
  const objective = "Find the  slow query";
  const { topic, members } = await prepareSwarm(lead, { objective, agents: ["DB", "api"] });
  expect([topic, swarmTopic(" Find the slow query\n")]).toEqual([expect.stringMatching(/^swarm:[0-9a-f]{12}$/), topic]);
  expect(swarmTopic("Find the fast query")).not.toBe(topic);
  expect(members[0]).toEqual({ agent: "lead/db", briefing: expect.stringContaining(topic) });

  const sent = await (await toolsOf(hub, { agent: "lead/db" })).call("bus_send", { topic, payload: "it is the join" });
  expect(sent.delivered.sort()).toEqual(["lead", "lead/api"]);
  await prepareSwarm(lead, { objective, agents: ["late"] });
  for (const agent of ["lead", "lead/api", "lead/late"]) {
    expect(payloads(await (await toolsOf(hub, { agent })).call("bus_check"))).toEqual(["it is the join"]);
  }
  await expect(prepareSwarm(lead, { objective, agents: ["a", "A"] })).rejects.toThrow("twice");
});

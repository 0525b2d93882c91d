import { expect, test } from "vitest";
import { eventually, payloads, range } from "../behaviour/steps.ts";
import { startPair } from "../federation/mesh.ts";
import { startTestHub } from "../support/test-hub.ts";
import { connectedProject, type ScriptedHost } from "./scripted-host.ts";

const BOUND = 4;
const PAUSED = "paused by the loop guard";

async function agentsOn(home: string, names: string[]) {
  const start = await connectedProject("claude", "--home", home);
  return Promise.all(
    names.map(async (name) => {
      const agent = await start({ args: ["--as", name, "--max-chain", String(BOUND)] });
      await agent.name();
      return agent;
    }),
  );
}

/** A person starts the first agent off, and each then passes what it gets to the next, for as long as it is woken. */
async function runLoop(agents: ScriptedHost[], addresses: string[], scope?: string) {
  const pass = (hop: number) =>
    (agents[hop % agents.length] as ScriptedHost).call("bus_send", {
      to: addresses[(hop + 1) % agents.length],
      payload: hop + 1,
      scope,
    });
  await agents[0]?.prompt();
  await pass(0);
  let last = { next_step: "" };
  for (let hop = 1; hop <= BOUND; hop++) {
    const agent = agents[hop % agents.length] as ScriptedHost;
    const { goOn } = await (agents[(hop - 1) % agents.length] as ScriptedHost).stop();
    if (!goOn) await agent.woken();
    expect(payloads(await agent.call("bus_check"))).toEqual([hop]);
    last = await pass(hop);
  }
  expect(last.next_step).toContain("wakes nobody");
  return agents[(BOUND + 1) % agents.length] as ScriptedHost;
}

async function expectPausedUntilPrompt(agent: ScriptedHost) {
  const wakes = agent.wakes().length;
  expect(await agent.work()).toEqual({});
  expect(await agent.stop()).toEqual({ notice: expect.stringContaining(`over ${BOUND} messages in a row`) });
  expect((await agent.prompt()).context).toMatch(/1 unread message.*loop guard/);
  expect(payloads(await agent.call("bus_check"))).toEqual([BOUND + 1]);
  expect((await agent.call("bus_send", { topic: "fresh", payload: 0 })).next_step).not.toContain("wakes nobody");
  expect(agent.wakes()).toHaveLength(wakes);
}

test.each([
  ["an agent that writes to itself", ["a"]],
  ["a pair", ["a", "b"]],
  ["a triangle", ["a", "b", "c"]],
])("%s stops waking at the bound, says why and drops nothing", async (_, names) => {
  const hub = await startTestHub();
  await expectPausedUntilPrompt(await runLoop(await agentsOn(hub.home, names), names));
});

test("a loop across two hubs stops at the same bound", async () => {
  const { berlin, paris } = await startPair();
  const agents = (await Promise.all([agentsOn(berlin.home, ["a"]), agentsOn(paris.home, ["b"])])).flat();
  const last = await runLoop(agents, ["a@berlin", "b@paris"], "commons");
  await eventually(async () => expect((await paris.owner.as("b").call("peek", {})).unread).toBe(1));
  await expectPausedUntilPrompt(last);
});

test("a loop with a program that marks nothing stops too, and the roster says why", async () => {
  const hub = await startTestHub();
  const [agent] = (await agentsOn(hub.home, ["a"])) as [ScriptedHost];
  const bot = await hub.agent("bot");
  for (const payload of range(BOUND)) {
    await bot.send({ to: "a", payload });
    await agent.woken();
    await agent.call("bus_check");
    await agent.stop();
  }
  await bot.send({ to: "a", payload: BOUND + 1 });
  await eventually(async () => expect((await bot.roster()).roster[0]).toMatchObject({ agent_id: "a", status: PAUSED }));
  await expectPausedUntilPrompt(agent);
});

test("a worker that no person talks to is woken for as long as a person drives its caller", async () => {
  const hub = await startTestHub();
  const [boss, worker] = (await agentsOn(hub.home, ["boss", "worker"])) as [ScriptedHost, ScriptedHost];
  for (const payload of range(BOUND + 2)) {
    await boss.prompt();
    await boss.lose("bus_send", { to: "worker", payload });
    await worker.woken();
    expect(payloads(await worker.call("bus_check"))).toEqual([payload]);
    await worker.stop();
  }
});

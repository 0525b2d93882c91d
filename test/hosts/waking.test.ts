import { HOST_NAMES, type HostName } from "@agentbus/hosts";
import { HOUR } from "@agentbus/protocol";
import { describe, expect, test } from "vitest";
import { payloads, range, sendAll } from "../behaviour/steps.ts";
import { startTestHub } from "../support/test-hub.ts";
import { connectedProject } from "./scripted-host.ts";

async function setUp(host: HostName) {
  const hub = await startTestHub();
  const agent = await (await connectedProject(host, "--home", hub.home, "--as", "bob"))();
  await agent.name();
  await agent.prompt();
  const unread = async () => (await hub.owner.as("bob").call("peek", {})).unread;
  return { hub, agent, unread, peer: await hub.agent("peer") };
}

describe.each(HOST_NAMES)("in %s", (host) => {
  test("a busy agent is told once between tool calls, and cannot end its turn with the mail unread", async () => {
    const { agent, peer, unread } = await setUp(host);
    expect(await agent.work()).toEqual({});
    await sendAll(
      peer,
      { to: "bob" },
      range(10).map((index) => `secret ${index}`),
    );
    expect(await agent.work({ agent_id: "a sub-agent" })).toEqual({});
    const nudge = '[AgentBus] You have 10 unread messages from "peer". Call bus_check to read.';
    expect(await agent.work()).toEqual({ context: nudge });
    expect(await agent.work()).toEqual({});
    expect(await agent.stop()).toEqual({ goOn: nudge });
    expect(await unread()).toBe(10);

    await agent.lose("bus_check");
    expect(await agent.stop()).toEqual({ goOn: nudge });
    expect((await agent.call("bus_check")).messages).toHaveLength(10);
    expect(await unread()).toBe(0);
    expect(await agent.stop()).toEqual({});
    expect(agent.wakes()).toEqual([]);
  });

  test("its hooks say nothing and fail nothing while the hub or the bridge is down", async () => {
    const { hub, agent, peer } = await setUp(host);
    await peer.send({ to: "bob", payload: 1 });
    await hub.stop();
    expect([await agent.work(), await agent.stop(), await agent.prompt()]).toEqual([{}, {}, {}]);
    process.kill(agent.bridgePid, "SIGSTOP");
    expect(await agent.work()).toEqual({});
    process.kill(agent.bridgePid, "SIGKILL");
    expect([await agent.work(), await agent.stop()]).toEqual([{}, {}]);
  });
});

describe.each(["claude", "codex"] as const)("idle in %s", (host) => {
  test("quiet mail and topics wake nobody, and twenty messages wake an agent once", async () => {
    const { agent, peer } = await setUp(host);
    await agent.call("graph_bus", { action: "subscribe", params: { topic: "news" } });
    await peer.send({ to: "bob", payload: "fyi", quiet: true });
    await peer.send({ topic: "news", payload: "fyi" });
    expect(await agent.stop()).toEqual({});
    await sendAll(peer, { to: "bob" }, range(10));
    expect(await agent.woken()).toContain("12 unread messages");
    for (const payload of range(10)) await peer.send({ to: "bob", payload });
    expect((await agent.call("bus_check")).messages).toHaveLength(22);
    expect(await agent.stop()).toEqual({});
    expect(agent.wakes()).toEqual([expect.stringContaining(host === "codex" ? `queue --thread=${agent.session}` : "")]);
  });

  test("an agent wakes after hours of silence and a restart of the hub, and for mail between two waits", async () => {
    const { hub, agent, peer } = await setUp(host);
    await agent.stop();
    await hub.pass(8 * HOUR);
    await hub.restart();
    await hub.pass(8 * HOUR);
    await peer.send({ to: "bob", payload: "first" });
    await agent.woken();
    expect(payloads(await agent.call("bus_check"))).toEqual(["first"]);
    const [{ goOn }] = await Promise.all([agent.stop(), peer.send({ to: "bob", payload: "second" })]);
    expect(goOn ?? (await agent.woken())).toContain("1 unread message");
  });
});

test("a model that will not read its mail is let go after three reminders", async () => {
  const { agent, peer, unread } = await setUp("gemini");
  await peer.send({ to: "bob", payload: 1 });
  const stops = [await agent.stop(), await agent.stop(), await agent.stop(), await agent.stop()];
  expect(stops.map(({ goOn }) => goOn !== undefined)).toEqual([true, true, true, false]);
  expect(await unread()).toBe(1);
});

test("a message that is cut short stays unacknowledged while its pages may be needed, and a cut result confirms nothing", async () => {
  const { agent, peer, unread } = await setUp("claude");
  await peer.send({ to: "bob", payload: "x".repeat(30_000) });
  expect((await agent.call("bus_check")).messages[0].next_offset).toBeGreaterThan(0);
  expect([await agent.work(), await unread()]).toEqual([{}, 1]);
  expect([await agent.stop(), await unread()]).toEqual([{}, 0]);

  await agent.prompt();
  await peer.send({ to: "bob", payload: "short" });
  const [{ text }] = await agent.lose("bus_check");
  await agent.work({ tool_name: "mcp__agentbus__bus_check", tool_response: text.slice(0, -40) });
  expect(await unread()).toBe(1);
});

import { DAY, HOUR, SECOND } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { drain, reached, refusal, type StartHub } from "./steps.ts";

export function presenceTests(start: StartHub) {
  async function withRoster(options?: Parameters<StartHub>[0]) {
    const hub = await start(options);
    const entry = async (name: string) => (await hub.owner.roster()).roster.find(({ agent_id }) => agent_id === name);
    return { hub, entry, bob: await hub.agent("bob", { ttl: "365d" }) };
  }

  test("any call registers an agent, which is online for 90 seconds and while it waits", async () => {
    const { hub, bob, entry } = await withRoster({ config: { limits: { wait_ms: HOUR } } });
    await bob.receive();
    hub.clock.advance(89 * SECOND);
    expect(await entry("bob")).toMatchObject({ presence: "online" });
    hub.clock.advance(SECOND);
    expect(await entry("bob")).toMatchObject({ presence: "offline" });
    const waiting = bob.receive({ wait_ms: HOUR });
    await reached(bob);
    hub.clock.advance(HOUR - 1);
    expect(await entry("bob")).toMatchObject({ presence: "online" });
    hub.clock.advance(1);
    await waiting;
  });

  test("what an agent registered outlives its other calls, a partial register and a restart", async () => {
    const { hub, bob, entry } = await withRoster();
    await bob.register({ provider: "codex", capabilities: ["Review"], summary: "old" });
    await bob.register({ summary: "reviewing" });
    await bob.call("heartbeat", { status: "busy", load: 0.5 });
    await hub.restart();
    await bob.receive();
    expect(await entry("bob")).toMatchObject({ provider: "codex", summary: "reviewing", status: "busy", load: 0.5 });
    expect((await bob.roster({ capability: "review", provider: "codex" })).roster).toMatchObject([{ agent_id: "bob" }]);
    expect((await bob.roster({ capability: "deploy" })).roster).toEqual([]);
  });

  test("leaving is offline at once, keeps the mail, and puts the agent behind those online", async () => {
    const { hub, bob } = await withRoster();
    await hub.owner.send({ to: "bob", payload: "kept" });
    await bob.call("leave", {});
    expect((await hub.owner.roster()).roster).toMatchObject([
      { agent_id: "owner" },
      { agent_id: "bob", presence: "offline" },
    ]);
    expect(await hub.owner.roster({ online_only: true })).toMatchObject({ total: 1 });
    expect(await hub.owner.call("status", {})).toMatchObject({ agents: 2, online: 1 });
    expect(await drain(bob)).toEqual(["kept"]);
  });

  test("one live instance holds a name, until it leaves or falls silent", async () => {
    const { hub, bob } = await withRoster();
    await bob.register({ instance: "first" });
    await hub.restart();
    for (const seconds of [60, 60]) {
      await bob.receive();
      hub.clock.advance(seconds * SECOND);
      await expect(bob.register({ instance: "second" })).rejects.toMatchObject(refusal("conflict", '"first"'));
    }
    hub.clock.advance(30 * SECOND);
    await bob.register({ instance: "second" });
    await bob.call("leave", {});
    await bob.register({ instance: "third" });
  });

  test("an agent that is silent for 90 days is forgotten, with its subscriptions", async () => {
    const { hub, bob, entry } = await withRoster();
    await bob.subscribe({ topic: "news" });
    await hub.pass(91 * DAY);
    await hub.restart();
    expect(await entry("bob")).toBeUndefined();
    expect((await hub.owner.send({ topic: "news", payload: 1 })).delivered).toEqual([]);
  });
}

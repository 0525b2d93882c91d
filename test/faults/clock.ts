import { DAY, HOUR, MINUTE } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { drain, payloads, refusal, type StartHub } from "../behaviour/steps.ts";
import { seeded, startLoad } from "./index.ts";

/** What must hold on every backend when the clock jumps. */
export function clockTests(startHub: StartHub) {
  test("order, and one copy, hold while the clock jumps ahead and back across restarts", async () => {
    const hub = await startHub();
    const load = await startLoad({ sites: [hub] });
    const random = seeded("jumps");
    for (const jump of [HOUR, -3 * DAY, 1, -1, 2 * DAY, -MINUTE]) {
      await load.more("accepted", 50 + random(200));
      await hub.pass(jump);
      if (jump < 0) await hub.restart();
    }
    await load.verify();
  });

  test("messages from both sides of a jump back are found by id, in history and by a replay", async () => {
    const hub = await startHub();
    const [alice, bob] = [await hub.agent("alice"), await hub.agent("bob")];
    const ids = [];
    for (const [payload, jump] of [10 * MINUTE, -20 * MINUTE, MINUTE].entries()) {
      hub.clock.advance(jump);
      ids.push((await alice.send({ topic: "news", payload })).msg_group);
    }
    for (const [payload, msg_group] of ids.entries()) {
      expect((await bob.call("read", { msg_group })).message.payload).toBe(payload);
    }
    expect(payloads(await bob.call("history", {})).sort()).toEqual([0, 1, 2]);
    await bob.subscribe({ topic: "news", replay_recent: true });
    expect((await drain(bob)).sort()).toEqual([0, 1, 2]);
  });

  test("a clock that leaps a year loses no direct mail: it is a dead letter that can be redriven", async () => {
    const hub = await startHub();
    await hub.owner.send({ to: "bob", payload: "kept" });
    await hub.pass(365 * DAY);
    await hub.pass(-365 * DAY);
    await hub.owner.call("redrive", { all: true });
    expect(await drain(hub.owner.as("bob"))).toEqual(["kept"]);
  });

  test("a jump back neither revives a revoked token nor voids its successor", async () => {
    const hub = await startHub();
    const old = await hub.agent("alice");
    hub.clock.advance(-HOUR);
    await hub.owner.call("revoke_token", { name: "alice" });
    hub.clock.advance(-HOUR);
    await expect(old.roster()).rejects.toMatchObject(refusal("unauthenticated", "revoked"));
    await expect((await hub.agent("alice")).call("whoami", {})).resolves.toMatchObject({ sub: "alice" });
  });
}

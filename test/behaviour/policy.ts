import { SECOND } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { drain, payloads, refusal, type StartHub, sendAll } from "./steps.ts";

const ALLOW = { action: "*", effect: "allow" };

export function policyTests(start: StartHub) {
  test("the first matching rule decides, and no match denies", async () => {
    const rules = [
      { action: "bus.send", agent: "Intern-*", topic: "prod.>", effect: "deny" },
      { action: "bus.send", scope: "commons", effect: "deny" },
      { action: "bus.send", topic: ">", effect: "allow" },
      { action: "bus.send", to: "help*", tenant: "default", effect: "allow" },
    ];
    const intern = await (await start({ rules })).agent("intern-1");
    const outcome = (target: object) =>
      intern.send({ ...target, payload: 1 }).then(
        () => "ok",
        (error) => error.message,
      );
    expect(await outcome({ topic: "prod.db" })).toMatch(
      /^rule 1 of the policy denies bus.send by "intern-1" for "prod.db"/,
    );
    expect(await outcome({ topic: "dev.db", scope: "commons" })).toMatch(/^rule 2/);
    expect([await outcome({ topic: "dev.db" }), await outcome({ to: "helpdesk" })]).toEqual(["ok", "ok"]);
    expect(await outcome({ to: "boss" })).toMatch(/^no rule/);
    expect(await outcome({ topic: "prod.db", ephemeral: true })).toMatch(/^rule 1/);
  });

  test("a wider pattern never gets round a rule: not by delivery, replay, history, read or the live feed", async () => {
    const hub = await start({
      rules: [{ action: "bus.subscribe", agent: "spy", topic: "hr.>", effect: "deny" }, ALLOW],
    });
    const [alice, spy] = [await hub.agent("alice"), await hub.agent("spy")];
    const { msg_group } = await alice.send({ topic: "hr.pay", payload: "replayed secret" });
    await expect(spy.subscribe({ topic: "hr.*" })).rejects.toMatchObject(refusal("policy_denied"));
    await spy.subscribe({ topic: ">", replay_recent: true });
    const feed = await spy.listen();
    expect((await alice.send({ topic: "hr.pay", payload: "live secret" })).delivered).toEqual([]);
    await alice.send({ topic: "news", payload: "public" });
    expect([await drain(spy), payloads(await spy.call("history", {}))]).toEqual([["public"], ["public"]]);
    await expect(spy.call("read", { msg_group })).rejects.toMatchObject(refusal("not_found"));
    expect((await feed[Symbol.asyncIterator]().next()).value).toMatchObject({ message: { payload: "public" } });
  });

  test("a rate is each agent's own, says when to retry, and is not spent by a repeat", async () => {
    const hub = await start({ rules: [{ ...ALLOW, rate: "3/min" }] });
    const [alice, bob] = [await hub.agent("alice"), await hub.agent("bob")];
    const first = { to: "cy", payload: 0, idempotency_key: "k" };
    await alice.send(first);
    await sendAll(alice, { to: "cy" }, [1, 2]);
    await alice.send(first);
    const over = { ...refusal("rate_limited", "3/min"), retryAfterMs: 20 * SECOND };
    await expect(alice.send({ to: "cy", payload: 3 })).rejects.toMatchObject(over);
    await bob.send({ to: "cy", payload: "bob" });
    hub.clock.advance(20 * SECOND);
    await alice.send({ to: "cy", payload: 3 });
  });

  test("a reload applies to existing subscriptions, and a broken one keeps the last good policy", async () => {
    const hub = await start({ rules: [ALLOW] });
    await hub.owner.as("bob").subscribe({ topic: "news" });
    const reach = async () => (await hub.owner.send({ topic: "news", payload: 1 })).delivered;
    expect(await reach()).toEqual(["bob"]);
    hub.setRules([{ action: "bus.subscribe", effect: "deny" }, ALLOW]);
    expect(await reach()).toEqual([]);
    hub.setRules([{ action: "*", effect: "alow" }]);
    expect(await reach()).toEqual([]);
    expect(hub.logs).toContainEqual(
      expect.objectContaining({ msg: expect.stringMatching(/kept the last good policy.*policy.yaml:3.*"allow"/) }),
    );
  });
}

import { HOUR } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { scanAll } from "../../src/index.ts";
import { direct, openFixture, type Subject } from "./fixture.ts";

const put = (key: string, value: string | null, expires?: number) => ({ key, value, expires });

export function stateTests(subject: Subject) {
  test("writes that overlap take effect in the order of their calls", async () => {
    const { state } = (await openFixture(subject)).storage;
    await Promise.all([state.write([put("a", "1"), put("b", "1")]), state.write([put("a", "2"), put("b", null)])]);
    expect(await state.get(["a", "b", "never"])).toEqual(["2", undefined, undefined]);
    expect(await state.get([])).toEqual([]);
  });

  test("a scan gives one prefix in byte order, a page at a time", async () => {
    const { state } = (await openFixture(subject)).storage;
    await state.write(["x/b", "x/é", "x/a", "x/🌍", "x0", "x", "x/*"].map((key) => put(key, key)));
    expect(await state.scan("x/", { after: "x/*", limit: 1 })).toEqual([["x/a", "x/a"]]);
    const keys = [];
    for await (const [key] of scanAll(state, "x/", { pageSize: 2 })) keys.push(key);
    expect(keys).toEqual(["x/*", "x/a", "x/b", "x/é", "x/🌍"]);
  });

  test("a key is gone once it expires, unless it was written again", async () => {
    const { storage, clock } = await openFixture(subject);
    const soon = clock.now() + HOUR;
    await storage.state.write([put("k/gone", "1", soon), put("k/kept", "1", soon), put("k/later", "1", soon + 1)]);
    await storage.state.write([put("k/kept", "2")]);
    clock.advance(HOUR);
    expect(await storage.state.get(["k/gone", "k/kept"])).toEqual([undefined, "2"]);
    expect(await storage.state.scan("k/", { limit: 1 })).toEqual([["k/kept", "2"]]);
    await storage.state.sweep();
    expect(await storage.state.get(["k/gone", "k/kept", "k/later"])).toEqual([undefined, "2", "1"]);
  });

  test("commits write their state in order, even when only the first has records", async () => {
    const fixture = await openFixture(subject);
    await Promise.all([
      fixture.storage.commit({ records: [fixture.record([direct("bob")], 1)], stateWrites: [put("k", "first")] }),
      fixture.storage.commit({ stateWrites: [put("k", "second")] }),
    ]);
    if (subject.durable !== false) await fixture.reopen();
    expect([await fixture.storage.state.get(["k"]), await fixture.values(direct("bob"))]).toEqual([["second"], [1]]);
  });
}

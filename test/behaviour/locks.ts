import { MINUTE } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { range, reached, refusal, type StartHub } from "./steps.ts";

export function lockTests(start: StartHub) {
  async function withAgents() {
    const hub = await start();
    return { hub, alice: await hub.agent("alice"), bob: await hub.agent("bob") };
  }

  test("a conflict names the holder and takes none of the locks that were asked for", async () => {
    const { alice, bob } = await withAgents();
    await alice.call("lock", { paths: ["src/api/**"], project: "shop", note: "new routes" });
    await expect(bob.call("lock", { name: "deploy", paths: ["docs", ".\\SRC\\api\\users.ts"] })).rejects.toMatchObject(
      refusal("conflict", /"alice" holds "src\/api\/\*\*" until 20/),
    );
    expect((await bob.call("list_locks", {})).locks).toMatchObject([{ holder: "alice", note: "new routes" }]);
    await bob.call("lock", { paths: ["src/api/users.ts"], project: "blog" });
    expect((await bob.call("list_locks", { paths: ["**/*.md"], project: "blog" })).total).toBe(0);
    expect(await bob.call("unlock", { paths: ["src/api/**"], project: "shop" })).toMatchObject({ released: 0 });
    for (const path of ["../x", "/etc/hosts", "src/*.{ts,js}"]) {
      await expect(bob.call("lock", { paths: [path] })).rejects.toMatchObject(refusal("invalid_request", "paths"));
    }
  });

  test("of twenty that race for a name one wins, and another tenant is not held up", async () => {
    const { hub, alice } = await withAgents();
    const tries = await Promise.allSettled(
      range(20).map((n) => alice.as(`alice/${n}`).call("lock", { name: "deploy" })),
    );
    expect(tries.filter(({ status }) => status === "fulfilled")).toHaveLength(1);
    expect((await hub.owner.call("lock", { name: "deploy", tenant: "other" })).locks).toHaveLength(1);
  });

  test("a lock outlives a restart, is renewed by repeating it, and then expires", async () => {
    const { hub, alice, bob } = await withAgents();
    await alice.call("lock", { name: "Deploy" });
    await hub.pass(20 * MINUTE);
    await alice.call("lock", { name: "deploy" });
    await hub.restart();
    await hub.pass(29 * MINUTE);
    await expect(bob.call("lock", { name: "deploy" })).rejects.toMatchObject(refusal("conflict", "alice"));
    await hub.pass(MINUTE);
    await bob.call("lock", { name: "deploy" });
    await hub.restart();
    expect((await alice.call("list_locks", {})).locks).toMatchObject([{ holder: "bob" }]);
  });

  test("a wait for a lock ends when it is released, when it expires, or with a conflict when the time is up", async () => {
    const { hub, alice, bob } = await withAgents();
    await alice.call("lock", { paths: ["a.ts", "b.ts"] });
    const released = bob.call("lock", { paths: ["*.ts"], wait_ms: MINUTE, lease_ms: 10_000 });
    await reached(bob);
    expect(await alice.call("unlock", {})).toMatchObject({ released: 2 });
    await released;
    const tooShort = expect(alice.call("lock", { paths: ["a.ts"], wait_ms: 5000 })).rejects.toMatchObject(
      refusal("conflict"),
    );
    const expired = alice.call("lock", { paths: ["a.ts"], wait_ms: MINUTE });
    await reached(alice);
    hub.clock.advance(5000);
    await tooShort;
    hub.clock.advance(5000);
    expect((await expired).locks).toMatchObject([{ holder: "alice", path: "a.ts" }]);
  });
}

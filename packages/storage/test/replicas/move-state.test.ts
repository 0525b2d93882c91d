import { HOUR } from "@agentbus/protocol";
import { expect, test, vi } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { tempFolder } from "../../../../test/support/temp-folder.ts";
import { type MoveStateOptions, migrate, moveState, openStorage } from "../../src/index.ts";
import { RedisState } from "../../src/replicas/redis-state.ts";
import { range } from "../backends/kafka-subject.ts";
import { useRedis } from "../backends/redis-subject.ts";
import { asReplica, direct, type Fixture, openFixture } from "../conformance/fixture.ts";

const bob = direct("bob");

describeWith("redis", "moving a hub", () => {
  const { broker } = useRedis();
  const hubOn = (log_backend: string) =>
    openFixture({ settings: () => ({ log_backend, redis: { url: broker().url } }) });

  async function move(hub: Fixture, to: MoveStateOptions["to"], more = {}) {
    await hub.storage.close();
    hub.settings.state.url = broker().url;
    return moveState({ ...asReplica(hub), to, ...more });
  }
  function startWithStateIn(hub: Fixture, place: MoveStateOptions["to"]) {
    hub.settings.state.url = place === "redis" ? broker().url : undefined;
    return hub.reopen();
  }

  test("its state goes to Redis and back with its expiry times, and no start finds the store that it left", async () => {
    const hub = await hubOn("redis");
    await hub.append([bob], 1, 2);
    await hub.ack(bob, 1);
    const rows = range(2500).map((n) => ({
      key: `k/${n}`,
      value: `é${n}`,
      expires: n ? undefined : hub.clock.now() + HOUR,
    }));
    await hub.storage.state.write(rows);
    await expect(startWithStateIn(hub, "redis")).rejects.toThrow("agentbus migrate --state redis");

    for (const [to, left] of [
      ["redis", "sqlite"],
      ["sqlite", "redis"],
    ] as const) {
      expect((await move(hub, to)).rows).toBeGreaterThan(rows.length);
      expect(await move(hub, to)).toEqual({ to, rows: undefined });
      await expect(startWithStateIn(hub, left)).rejects.toThrow(/agentbus migrate --state/);
      await startWithStateIn(hub, to);
      expect([await hub.values(bob), await hub.storage.state.get(["k/0", "k/2499"])]).toEqual([[2], ["é0", "é2499"]]);
    }
    hub.clock.advance(HOUR);
    expect(await hub.storage.state.get(["k/0"])).toEqual([undefined]);
  });

  test.each([1, 2, 3])(
    "a move that is cut off at its write %i leaves no half to start on, and a second run finishes it",
    async (failing) => {
      const hub = await hubOn("redis");
      await hub.append([bob], 1);
      const { write } = RedisState.prototype;
      let count = 0;
      const spy = vi.spyOn(RedisState.prototype, "write").mockImplementation(function (this: RedisState, writes) {
        return ++count === failing ? Promise.reject(new Error("cut off")) : write.call(this, writes);
      });
      await expect(move(hub, "redis")).rejects.toThrow("cut off");
      spy.mockRestore();
      await expect(startWithStateIn(hub, "redis")).rejects.toThrow("agentbus migrate --state redis");
      await move(hub, "redis");
      await startWithStateIn(hub, "redis");
      expect(await hub.values(bob)).toEqual([1]);
    },
  );

  test("the embedded log, a running replica and a state that is there already each stop a move", async () => {
    await expect(move(await hubOn("embedded"), "redis")).rejects.toThrow(/embedded log backend: add --to/);
    const hub = await hubOn("redis");
    await move(hub, "redis");
    await startWithStateIn(hub, "redis");
    await expect(moveState({ ...asReplica(hub), to: "sqlite", leaseMs: 100 })).rejects.toThrow(
      "stop every replica first",
    );
    const namesake = await openFixture({ settings: () => ({}) }, hub.hubId);
    await hub.storage.close();
    await expect(move(namesake, "redis")).rejects.toThrow("which the move would replace");
    await expect(move(hub, "redis", { home: tempFolder(), hubId: "unknown", keyId: "k" })).rejects.toThrow(
      "holds no state",
    );
  });

  test("a new id is refused while the broker holds mail under the old one, and the named way round keeps the mail", async () => {
    const hub = await hubOn("redis");
    await hub.append([bob], 1, 2);
    await hub.storage.close();
    const renamed = { ...hub, hubId: `${hub.hubId}-new` };
    const refusal = new RegExp(`holds 2 unread messages: set AGENT_BUS_HUB_ID=${hub.hubId} again`);
    await expect(openStorage(renamed)).rejects.toThrow(refusal);
    await expect(migrate({ ...renamed, to: "embedded" })).rejects.toThrow("under another id");
    await migrate({ ...hub, to: "embedded" });
    await migrate({ ...renamed, to: "redis" });
    hub.storage = await openStorage(renamed);
    expect(await hub.values(bob)).toEqual([1, 2]);
  });

  test("with nothing unread a new id starts afresh and says so, and what was read under the old one stays read", async () => {
    const hub = await hubOn("redis");
    await hub.append([bob], 1);
    await hub.ack(bob, 1);
    await hub.storage.close();
    hub.storage = await openStorage({ ...hub, hubId: `${hub.hubId}-new` });
    expect(hub.warnings).toEqual([expect.stringContaining("nothing was unread")]);
    await hub.reopen();
    expect(await hub.values(bob)).toEqual([]);
  });
});

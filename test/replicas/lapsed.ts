import { parseKeepingRaw } from "@agentbus/protocol";
import { type BusLog, BusLogUnavailable } from "@agentbus/storage";
import { Redis } from "ioredis";
import { expect, onTestFinished, test, vi } from "vitest";
import { Lease } from "../../packages/storage/src/replicas/lease.ts";
import { direct, openFixture } from "../../packages/storage/test/conformance/fixture.ts";
import { eventually } from "../behaviour/steps.ts";
import type { Broker } from "../brokers/index.ts";
import { siteEnv, startTestSite } from "./test-site.ts";

/** RabbitMQ needs no such look: a successor starts only once the broker has closed the former holder's connection. */
export function lapsedHolderTests(broker: () => Broker, redis: () => Broker) {
  test("an append that was queued when the lease lapsed never reaches the broker", async () => {
    const { name, url } = broker();
    const address = name === "kafka" ? { bootstrap_servers: url } : { url };
    const hub = await openFixture({ settings: () => ({ [name]: address, state: { url: redis().url } }) });
    await hub.append([direct("bob")], 1);
    const queued = hub.append([direct("bob")], 2);
    const lapse = vi.spyOn(Lease.prototype, "held", "get").mockReturnValue(false);
    await expect(queued.finally(() => lapse.mockRestore())).rejects.toThrow("may have lost its lease");
    await hub.reopen();
    expect(await hub.values(direct("bob"))).toEqual([1]);
  });

  test("a former holder's message that reaches the broker after the takeover has the id of its retry", async () => {
    const site = await startTestSite(siteEnv(broker(), redis()));
    const [former, followers] = [site.holder(), site.followers()];
    const message = { to: "bob", payload: 1, idempotency_key: "late" };
    let lateBody: string | undefined;
    let resume = () => {};
    // The holder stands still on the way to its socket, so its successor finds nothing in the journal.
    const { log } = former.engine.running?.context.storage ?? expect.unreachable();
    vi.spyOn(log as BusLog, "append").mockImplementationOnce(([record]) => {
      lateBody = record?.body;
      return new Promise((_, reject) => (resume = () => reject(new BusLogUnavailable("paused"))));
    });
    onTestFinished(() => resume());
    const first = former.engine.doors.call(
      former.engine.owner.credential,
      "send",
      parseKeepingRaw(JSON.stringify(message)) as object,
    );
    const late = await eventually(() => JSON.parse(lateBody ?? ""));
    const client = new Redis(redis().url);
    await client.del(`${former.engine.hubId}:agent_bus:lease`).finally(() => client.disconnect());

    const successor = await eventually(() => followers.find(({ engine }) => engine.running) ?? expect.unreachable());
    expect(await site.client({ url: successor.url }).send(message)).toMatchObject({ msg_group: late.msg_group });
    expect(await successor.engine.running?.context.storage.state.scan("doubts-ahead/", { limit: 1 })).toEqual([]);
    resume();
    expect(await first).toMatchObject({ ok: false });
  });
}

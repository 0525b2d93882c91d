import { expect, test, vi } from "vitest";
import { Lease } from "../../packages/storage/src/replicas/lease.ts";
import { direct, openFixture } from "../../packages/storage/test/conformance/fixture.ts";
import type { Broker } from "../brokers/index.ts";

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
}

import { randomBytes } from "node:crypto";
import { parseKeepingRaw, randomTag } from "@agentbus/protocol";
import { nanos } from "@nats-io/transport-node";
import { expect, test, vi } from "vitest";
import { drain } from "../../../../test/behaviour/steps.ts";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { freePort } from "../../../../test/support/free-port.ts";
import { startTestHub } from "../../../../test/support/test-hub.ts";
import { direct, openFixture } from "../conformance/fixture.ts";
import { useNats } from "./nats-subject.ts";
import { on, ownBroker, streamSuite } from "./stream-suite.ts";

const bob = direct("bob");

describeWith("nats", "nats", () => {
  const { broker, cli, write } = useNats();
  const stream = (hubId: string) => `${hubId}_agent_bus`;
  const subject = (accepted?: string[]) => on("nats", { url: broker().url }, accepted);

  streamSuite({
    name: "nats",
    broker,
    write,
    length: (hubId) => cli(async ({ streams }) => (await streams.info(stream(hubId))).state.messages),
    deleteFirst: (hubId) => cli(({ streams }) => streams.deleteMessage(stream(hubId), 1)),
    deleteStream: (hubId) => cli(({ streams }) => streams.delete(stream(hubId))),
  });

  test("an operator's stream is taken over, but its expiry is refused unless accepted by name", async () => {
    const hubId = `t${randomTag()}`;
    const config = { name: stream(hubId), subjects: [`${hubId}.agent_bus.>`], max_age: nanos(3_600_000), max_msgs: 9 };
    await cli(({ streams }) => streams.add(config));
    await expect(openFixture(subject(), hubId)).rejects.toThrow(/"max_age".*"max_msgs"/);
    const { append, values } = await openFixture(subject(["max_age", "max_msgs"]), hubId);
    await append([bob], 1);
    expect(await values(bob)).toEqual([1]);
    await expect(openFixture(subject(["max_age", "max_msgs"]), hubId)).rejects.toThrow(/another installation/);
  });

  test("an operator's stream on other subjects is refused", async () => {
    const hubId = `t${randomTag()}`;
    await cli(({ streams }) => streams.add({ name: stream(hubId), subjects: [hubId] }));
    await expect(openFixture(subject(), hubId)).rejects.toThrow(`does not listen on ${hubId}.agent_bus.>`);
  });

  test("a full stream refuses appends until it is trimmed", async () => {
    const { append, ack, values, log, clock, hubId } = await openFixture(subject());
    await cli(({ streams }) => streams.update(stream(hubId), { max_msgs: 1 }));
    await append([bob], 1);
    await expect(append([bob], 2)).rejects.toThrow(/maximum messages/);
    await ack(bob, 1);
    await log.trim(clock.now() + 1);
    await append([bob], 3);
    expect(await values(bob)).toEqual([3]);
  });

  test("a message over max_payload is refused as too large, and harms no other", async () => {
    const { append, values } = await openFixture(subject());
    const outcomes = await Promise.allSettled([
      append([bob], randomBytes(2 ** 21).toString("base64")),
      append([bob], 1),
    ]);
    expect(outcomes).toMatchObject([{ reason: { code: "too_large" } }, { status: "fulfilled" }]);
    expect(await values(bob)).toEqual([1]);
  });

  test("a send over max_payload fails alone, and not with those that the hub takes at the same time", async () => {
    const hub = await startTestHub({ env: broker().env, config: { limits: { payload_bytes: 2 ** 22 } } });
    const { doors, owner } = hub.engine;
    const send = (payload: string) =>
      doors.call(owner.credential, "send", parseKeepingRaw(JSON.stringify({ to: "bob", payload })) as object);
    const replies = await Promise.all(["a", randomBytes(2 ** 21).toString("base64"), "b"].map(send));
    expect(replies).toMatchObject([
      { ok: true },
      { error: { message: expect.stringContaining("max_payload") } },
      { ok: true },
    ]);
    expect(await drain(hub.client().as("bob"))).toEqual(["a", "b"]);
  });

  test("a cluster keeps three copies, and loses nothing when the stream's leader is killed", async () => {
    const ports = [await freePort(), await freePort(), await freePort()];
    const routes = ports.map((port) => `nats://127.0.0.1:${port}`);
    const nodes = await Promise.all(
      ports.map((port, n) => {
        const cluster = JSON.stringify({ name: "test", listen: `127.0.0.1:${port}`, routes });
        return ownBroker("nats", { config: { server_name: `n${n}`, cluster } });
      }),
    );
    const url = nodes.map((node) => node.url).join(",");
    const patiently = { timeout: 60_000, interval: 200 };
    await vi.waitFor(() => expect(nodes.map((node) => node.log()).join()).toMatch(/metadata leader/), patiently);
    const fixture = await vi.waitFor(() => openFixture(on("nats", { url })), patiently);
    expect(fixture.log.durability.failover).toBe(true);
    await fixture.append([bob], 1, 2);
    await fixture.reopen();
    const { cluster } = await cli(({ streams }) => streams.info(stream(fixture.hubId)), nodes[0]);
    await nodes[Number(cluster?.leader?.slice(1))]?.kill();
    await vi.waitFor(async () => expect(await fixture.values(bob)).toEqual([1, 2]), patiently);
    await fixture.append([bob], 3);
    expect(await fixture.values(bob)).toEqual([1, 2, 3]);
  }, 180_000);

  test("a server without JetStream is refused", async () => {
    const { url } = await ownBroker("nats", { config: { jetstream: "disabled" } });
    await expect(openFixture(on("nats", { url }))).rejects.toThrow(/jetstream is not enabled/);
  });
});

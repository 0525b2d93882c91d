import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "@agentbus/client";
import { expect, it, onTestFinished, vi } from "vitest";
import { stringify } from "yaml";
import { useRedis } from "../../packages/storage/test/backends/redis-subject.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { siteEnv, startTestSite } from "../replicas/test-site.ts";
import { HubProcess } from "../support/hub-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { nativeClient, PATIENTLY, startBridged, startServer } from "./native.ts";

const EACH_ROUND = 600;
const range = (from: number, count: number) => Array.from({ length: count }, (_, index) => from + index);

describeWith("nats", "the NATS bridge under faults", () => {
  it("delivers each event once and in order, both ways, while the hub and NATS are killed", async () => {
    const server = await startServer();
    const home = tempFolder();
    writeFileSync(join(home, "config.yaml"), stringify({ nats_bridge: { url: server.url, topics: ["in", "out"] } }));
    const hub = await HubProcess.start({ home });
    onTestFinished(async () => void (await hub.kill()));
    const alice = createClient({ url: hub.url, token: hub.ownerToken, agent: "alice", env: {} });
    onTestFinished(() => alice.close());
    await alice.subscribe({ topic: "in" });
    await vi.waitUntil(() => hub.log.includes(": connected"), PATIENTLY);

    const victims = [hub, server, hub, server];
    for (const [round, victim] of victims.entries()) {
      const native = await nativeClient(server.port);
      const numbers = range(round * EACH_ROUND, EACH_ROUND);
      const relayed = await native.follow("out");
      await Promise.all(
        numbers.flatMap((payload) => [native.publish("in", payload), alice.send({ topic: "out", payload })]),
      );
      // The kill falls once the bridge is at work on this round.
      await relayed();
      await victim.restart();
    }

    const all = range(0, victims.length * EACH_ROUND);
    const native = await nativeClient(server.port);
    await native.publish("in", "last");
    await alice.send({ topic: "out", payload: "last" });
    const received: unknown[] = [];
    for await (const { payload } of alice.messages()) if (received.push(payload) && payload === "last") break;
    expect(received).toEqual([...all, "last"]);
    const lastOut = async () => (await native.manager.streams.getMessage("SWARM", { last_by_subj: "out" }))?.json();
    await expect.poll(lastOut, PATIENTLY).toMatchObject({ data: "last" });
    const sent = (await native.stored()).filter(({ subject }) => subject === "out");
    expect(sent.map((message) => message.json<{ data: unknown }>().data)).toEqual([...all, "last"]);
    expect(await native.manager.consumers.list("SWARM").next()).toHaveLength(1);
  }, 90_000);

  it("gives up a connection that has gone silent with a full buffer, and loses nothing", async () => {
    const { server, native, alice } = await startBridged({}, {}, { proxied: true });
    const next = await native.follow("builds.>");
    server.proxy?.halfOpen();
    const payload = "x".repeat(400_000);
    for (let sent = 0; sent < 40; sent++) {
      await alice.send({
        topic: `swarm.logs.cluster.alice.work.${["debug", "info", "warn", "error"][sent % 4]}`,
        payload,
        ephemeral: true,
      });
    }
    for (const topic of ["builds.a", "builds.b"]) await alice.send({ topic, payload });
    expect([(await next()).subject, (await next()).subject]).toEqual(["builds.a", "builds.b"]);
  }, 30_000);
});

describeWith(["nats", "redis", "nginx"], "the NATS bridge among replicas", () => {
  const { broker: redis } = useRedis();

  it("runs in the holder alone, and moves with the core", async () => {
    const [swarm, log] = [await startServer(), await startServer()];
    const config = { nats_bridge: { url: swarm.url, topics: ["builds.>"] } };
    const hub = await startTestSite(siteEnv(log, redis()), { config, realTime: true });
    const connections = () => hub.logs.filter(({ msg }) => /^the bridge.*: connected$/.test(msg)).length;
    await vi.waitUntil(connections, PATIENTLY);
    const native = await nativeClient(swarm.port);
    const alice = await hub.agent("alice");
    await alice.subscribe({ topic: "builds.in" });
    const next = await native.follow("builds.out");
    for (const round of [1, 2]) {
      await native.publish("builds.in", round);
      await alice.send({ topic: "builds.out", payload: round });
      expect((await next()).json()).toMatchObject({ data: round });
      await expect.poll(async () => (await alice.receive()).messages, PATIENTLY).toHaveLength(round);
      expect(connections()).toBe(round);
      if (round === 1) await hub.holder().stop();
    }
  }, 60_000);
});

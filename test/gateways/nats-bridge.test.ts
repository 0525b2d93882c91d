import { fileURLToPath } from "node:url";
import { loadConfig } from "@agentbus/hub";
import { type CloudEvent, HTTP } from "cloudevents";
import { expect, it, vi } from "vitest";
import { describeWith } from "../brokers/describe-with.ts";
import { freePort } from "../support/free-port.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub } from "../support/test-hub.ts";
import { nativeClient, PATIENTLY, startBridged, startServer } from "./native.ts";
import { BIG, reader, TASK } from "./streams.ts";

const REFUSED = "agentbus.refused.SWARM";

describeWith("nats", "the NATS bridge", () => {
  it("lets a native planner dispatch, and shows it each later state once", async () => {
    const { native, alice } = await startBridged();
    const done = await native.follow("swarm.*.*.*.*.done");
    const timeout = Math.floor(Date.now() / 1000) + 600;
    await native.publish(`${TASK}.pending`, `{"instruction":"Review","context":${BIG}}`, {
      "Nats-Ticket-Id": "T-1",
      "Nats-Trace-Id": "trace-1",
      "Nats-Priority": "high",
      "Nats-Timeout": String(timeout),
    });
    const { task, lease = "" } = await alice.call("claim", { wait_ms: 10_000 });
    expect(task).toMatchObject({ dispatcher: "nats-bridge", instruction: "Review", context: BigInt(BIG) });
    await alice.call("complete", { task_id: task?.task_id ?? "", lease, output: BigInt(BIG) });

    const message = await done();
    const names = ["Nats-Ticket-Id", "Nats-Trace-Id", "Nats-Priority", "Nats-Timeout"];
    expect(names.map((name) => message.headers?.get(name))).toEqual(["T-1", "trace-1", "high", String(timeout)]);
    expect(message.string()).toContain(`"output":${BIG}`);
    const headers = { "content-type": message.headers?.get("Content-Type") };
    const event = HTTP.toEvent({ headers, body: message.string() }) as CloudEvent;
    expect([event.validate(), event.type, event.taskid]).toEqual([true, `${TASK}.done`, task?.task_id]);
    const subjects = async () => (await native.stored()).map(({ subject }) => subject);
    await expect.poll(subjects).toEqual(["pending", "processing", "done"].map((signal) => `${TASK}.${signal}`));
  });

  it("carries topics both ways without echo, and passes none of a client's Nats- headers on", async () => {
    const { native, alice } = await startBridged();
    await alice.subscribe({ topic: "builds.>" });
    const mail = reader(alice.messages());
    const event = { specversion: "1.0", id: "1", source: "/ci", type: "com.example.build", data: { n: 1 } };
    await native.publish("builds.a", event, { "Nats-Msg-Id": "m1", "Nats-Expected-Stream": "SWARM" });
    await native.publish("builds.a", event);
    await native.publish("builds.b", "2", {
      "ce-specversion": "1.0",
      "ce-id": "2",
      "ce-source": "/ci",
      "ce-type": "b",
    });
    await native.publish("builds.c", "plain words");
    const first = await mail();
    expect(first).toMatchObject({ sender: "nats-bridge", topic: "builds.a", payload: { n: 1 } });
    expect(first.meta).toEqual({ cloudevent: { id: "1", source: "/ci" } });
    expect([(await mail()).payload, (await mail()).payload]).toEqual([2, "plain words"]);

    const next = await native.follow("builds.>");
    const cloudevent = { ticketid: "é\r\nNats-Rollup: all", "Nats-Rollup": "all" };
    await alice.send({ topic: 'builds.日本:"%', payload: 4, meta: { cloudevent } });
    const { subject, headers } = await next();
    expect(subject).toBe('builds.日本:"%');
    expect(headers?.keys().filter((name) => name.startsWith("Nats-"))).toEqual(["Nats-Ticket-Id", "Nats-Msg-Id"]);
    expect(decodeURIComponent(headers?.get("Nats-Ticket-Id") ?? "")).toBe(cloudevent.ticketid);
    await native.publish("builds.last", "5");
    expect((await mail()).payload).toBe(5);
    expect(await native.stored()).toHaveLength(6);
  });

  it("carries telemetry both ways over core NATS, and stores none of it", async () => {
    const { native, alice } = await startBridged();
    const next = await native.follow("swarm.>");
    const feed = reader(await alice.listen({ topic: "swarm.logs.>" }));
    native.connection.publish("swarm.logs.cluster.bot.review.info", "starting");
    expect(await feed()).toMatchObject({ message: { sender: "nats-bridge", payload: "starting" } });
    await alice.call("heartbeat", { status: "busy" });
    expect((await next()).string()).toBe("starting");
    expect((await next()).json()).toMatchObject({
      type: "swarm.core.cluster.alice.status.heartbeat",
      data: { status: "busy" },
    });
    expect(await native.stored()).toEqual([]);
    expect((await alice.call("history", {})).messages).toEqual([]);
  });

  it("applies the policy, says why it refused a message, and waits out a rate", async () => {
    const rules = [
      { action: "bus.send", agent: "nats-bridge", topic: "builds.secret", effect: "deny" },
      { action: "bus.send", topic: "builds.slow", effect: "allow", rate: "1/min" },
      { action: "*", effect: "allow" },
    ];
    const { hub, native, alice } = await startBridged({}, { rules });
    await alice.subscribe({ topic: "builds.>" });
    const refusal = await native.follow(REFUSED);
    const bad: [subject: string, body: unknown, headers: Record<string, string>, message: RegExp][] = [
      ["builds.secret", 1, {}, /policy denies/],
      ["builds.a*", 1, {}, /not a topic/],
      ["builds.a", "{", { "Content-Type": "application/cloudevents+json" }, /malformed/],
      [`${TASK}.pending`, "Review", { "Nats-Timeout": "5m" }, /Unix seconds/],
      [`${TASK}.pending`, { objective: "Review", agent_id: "alice" }, {}, /cannot set "agent_id"/],
    ];
    for (const [subject, body, headers, message] of bad) {
      const { seq } = await native.publish(subject, body, headers);
      expect((await refusal()).json()).toMatchObject({
        data: { subject, sequence: seq, error: { message: expect.stringMatching(message) } },
      });
    }
    for (const count of [1, 2]) await native.publish("builds.slow", count);
    const payloads = async () => {
      hub.clock.advance(10_000);
      return (await alice.receive()).messages.map(({ payload }) => payload);
    };
    await expect.poll(payloads, PATIENTLY).toEqual([1, 2]);
  });

  it("makes a dead letter of what NATS cannot take, and goes on", async () => {
    const { hub, native, alice } = await startBridged({}, {}, { config: { max_payload: 8192 } });
    const next = await native.follow("builds.>");
    await alice.send({ topic: "builds.large", payload: "x".repeat(10_000) });
    await alice.send({ topic: "builds.small", payload: 1 });
    expect((await next()).subject).toBe("builds.small");
    const letters = async () => (await hub.owner.call("read_dlq", {})).dead_letters;
    await expect
      .poll(letters)
      .toMatchObject([{ message: { topic: "builds.large" }, detail: expect.stringMatching(/max_payload/) }]);
  });

  it("holds events for whichever side is away", async () => {
    const { hub, server, native, alice } = await startBridged();
    await alice.subscribe({ topic: "builds.in" });
    await hub.restart(() => native.publish("builds.in", "while the hub was away"));
    expect((await alice.receive({ wait_ms: 10_000 })).messages).toMatchObject([{ payload: "while the hub was away" }]);

    await server.kill();
    await alice.send({ topic: "builds.out", payload: 1 });
    await hub.restart();
    await alice.send({ topic: "builds.out", payload: 2 });
    await server.restart();
    const again = await nativeClient(server.port);
    const sent = async () => (await again.stored()).slice(1).map((message) => message.json<{ data: number }>().data);
    await expect.poll(sent, PATIENTLY).toEqual([1, 2]);
    expect((await alice.receive()).messages).toHaveLength(1);
  });

  it("joins a swarm's own stream without running its past again", async () => {
    const server = await startServer();
    const native = await nativeClient(server.port);
    await native.manager.streams.add({ name: "SWARM", subjects: ["swarm.>"] });
    await native.publish(`${TASK}.pending`, "Old");
    const hub = await startTestHub({ config: { nats_bridge: { url: server.url } } });
    await vi.waitUntil(() => hub.logs.some(({ msg }) => msg.endsWith(": connected")), PATIENTLY);
    await native.publish(`${TASK}.pending`, "New");
    expect((await hub.owner.call("claim", { wait_ms: 10_000 })).task).toMatchObject({ instruction: "New" });
    expect((await native.manager.streams.info("SWARM")).config.subjects).toEqual(["swarm.>", REFUSED]);
    expect(hub.logs.map(({ msg }) => msg)).toContainEqual(expect.stringMatching(/stores telemetry/));
  });

  it("logs in, and keeps a wrong password out of the log", async () => {
    const { url } = await startServer({ credentials: { user: "bus", password: "right-word" } });
    const told = async (address: string, text: RegExp) => {
      const { logs } = await startTestHub({ config: { nats_bridge: { url: address } } });
      await vi.waitUntil(() => logs.some(({ msg }) => text.test(msg)), PATIENTLY);
      expect(JSON.stringify(logs)).not.toContain("-word");
    };
    await told(url, /: connected$/);
    await told(url.replace("right", "wrong"), /Authorization/i);
  });
});

it.each([
  [{ topics: [">"] }, /NATS's own subjects/],
  [{ topics: ["$JS.API.>"] }, /NATS's own subjects/],
  [{ topics: ["swarm.>"] }, /"swarm.>" overlaps/],
  [{ workers: [{ topic: "other.>" }] }, /"other.>" is not bridged/],
  [{ workers: [{ topic: "swarm.>", timeout: 30 }] }, /a number and a unit/],
  [{ stream: "a.b" }, /name the stream/],
  [{ url: "localhost" }, /nats_bridge.url is not a URL/],
])("the NATS bridge refuses the settings %j", async (settings, message) => {
  const config = { nats_bridge: { url: `nats://127.0.0.1:${await freePort()}`, ...settings } };
  await expect(startTestHub({ config })).rejects.toThrow(message);
});

it("the NATS bridge's example is a valid config", () => {
  const file = fileURLToPath(new URL("../../config/nats-bridge.example.yaml", import.meta.url));
  const { nats_bridge } = loadConfig({ env: { AGENT_BUS_HOME: tempFolder(), AGENT_BUS_CONFIG: file } });
  expect(nats_bridge?.workers).toEqual([{ topic: "swarm.dev.cluster.coder.>", concurrency: 10, timeout: 300_000 }]);
});

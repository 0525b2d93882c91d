import { randomTag } from "@agentbus/protocol";
import { type Mailbox, mailbox } from "@agentbus/storage";
import { expect, onTestFinished, test } from "vitest";
import { drain, eventually, payloads, range, refusal, sendAll } from "../behaviour/steps.ts";
import type { Broker } from "../brokers/index.ts";
import type { FaultProxy } from "../support/fault-proxy.ts";
import { type RunningHub, runHub } from "./hub-steps.ts";
import { seeded, startLoad } from "./index.ts";

/** A broker behind a fault proxy, and how another program would write into one of a hub's mailboxes there. */
export interface BrokerUnderTest {
  broker(): Broker;
  writeGarbage(hub: { hubId: string }, target: Mailbox, garbage: string): Promise<unknown>;
}

const PATIENT = { retryMs: 30_000 };

/** What a hub process must withstand on every broker. */
export function brokerFaultTests({ broker, writeGarbage }: BrokerUnderTest) {
  const proxy = () => broker().proxy as FaultProxy;

  async function start(config?: object) {
    const hubId = `t${randomTag()}`;
    return Object.assign(await runHub({ config, env: { ...broker().env, AGENT_BUS_HUB_ID: hubId } }), { hubId });
  }

  /** Kills the hub once the broker has answered what `call` made it write, and before that answer arrives. */
  async function crashDuring(hub: RunningHub, call: () => Promise<unknown>) {
    onTestFinished(() => proxy().heal());
    proxy().partition("toClient");
    const failed = expect(call()).rejects.toMatchObject(refusal("unavailable"));
    await proxy().nextData("toServer");
    await proxy().nextData("toClient");
    await Promise.all([hub.kill(), failed]);
    proxy().heal();
    await hub.restart();
  }

  test("the hub is killed under load, and nothing accepted is lost", async () => {
    const hub = await start();
    const load = await startLoad({ sites: [hub], duplicates: "after-unknown" });
    const random = seeded("kills");
    for (const _ of range(2)) {
      await load.more("accepted", 100 + random(400));
      await hub.restart();
    }
    await load.more("accepted", 100);
    expect((await load.verify()).doubts).toBeGreaterThan(0);
  });

  test("its connections are cut with confirmations on the way, and nothing accepted is lost", async () => {
    const load = await startLoad({ sites: [await start()], duplicates: "after-unknown" });
    onTestFinished(() => proxy().heal());
    for (const _ of range(2)) {
      await load.more("accepted", 200);
      proxy().partition("toClient");
      await proxy().nextData("toClient");
      proxy().cut();
      proxy().heal();
    }
    await load.more("accepted", 200);
    await load.verify();
  });

  test("a crash between the append and the reply leaves a retry the same id, and a repeated redrive nothing to add", async () => {
    const hub = await start();
    const [owner, bob] = [hub.client(), hub.client({ agent: "bob", ...PATIENT })];
    const rejected = await owner.send({ to: "bob", payload: "rejected" });
    await bob.call("reject", { msg_group: rejected.msg_group, reason: "not now" });
    await drain(bob);
    await crashDuring(hub, () => owner.call("redrive", { all: true }));
    await owner.call("redrive", { all: true }, PATIENT);
    expect(await drain(bob)).toEqual(["rejected"]);
    expect((await owner.call("read_dlq", {})).dead_letters).toEqual([]);

    const message = { to: "bob", payload: "retried", idempotency_key: "k" };
    // A hub's first append to a mailbox may have to ask the broker something first.
    await owner.send({ to: "bob", payload: "first" });
    await drain(bob);
    await crashDuring(hub, () => owner.send(message));
    const { msg_group } = await owner.send(message, PATIENT);
    expect(new Set((await bob.receive()).messages.map((copy) => copy.msg_group))).toEqual(new Set([msg_group]));
    expect((await bob.call("read", { msg_group })).message.payload).toBe("retried");
  });

  test("after a kill a cursor still works, and garbage written into the broker is a dead letter", async () => {
    const hub = await start();
    const [owner, bob] = [hub.client(PATIENT), hub.client({ agent: "bob", ...PATIENT })];
    await sendAll(owner, { to: "bob" }, range(3));
    const { cursor } = await bob.receive({ limit: 2 });
    await hub.kill();
    await writeGarbage(hub, mailbox("default", "direct", "bob"), "not a record");
    await hub.restart();
    await owner.send({ to: "bob", payload: 3 });

    expect(payloads(await bob.receive({ since: cursor }))).toEqual([2, 3]);
    const { dead_letters } = await owner.call("read_dlq", {});
    expect(dead_letters).toMatchObject([{ reason: "undecodable", recipient: "bob", raw: "not a record" }]);
  });

  test("two hubs and two tenants share it, and see nothing of each other", async () => {
    const hubs = await Promise.all([start(), start()]);
    const places = hubs.flatMap((hub) => ["red", "blue"].map((tenant) => hub.client({ tenant })));
    for (const bus of places) await bus.as("bob").subscribe({ topic: ">" });
    for (const [place, bus] of places.entries()) {
      await Promise.all([bus.send({ to: "bob", payload: place }), bus.send({ topic: "news", payload: place })]);
    }
    for (const [place, bus] of places.entries()) {
      expect(await drain(bus.as("bob"))).toEqual([place, place]);
      expect(payloads(await bus.call("history", {}))).toEqual([place, place]);
    }
  });

  test("2,000 agents get their mail over a few connections to the broker", { timeout: 180_000 }, async () => {
    // RabbitMQ takes over a minute to make as many quorum queues, which its slow test does.
    const owner = (await start({ rabbitmq: { queue_type: "classic" } })).client(PATIENT);
    const agents = range(2000).map((index) => owner.as(`agent${index}`));
    await Promise.all(agents.map(({ agent }) => owner.send({ to: agent, payload: agent })));
    const mail = await Promise.all(agents.map(drain));
    expect(mail.map((each) => [...new Set(each)])).toEqual(agents.map(({ agent }) => [agent]));
    expect(proxy().connections).toBeLessThanOrEqual(4);
  });
}

/** These stop the broker, so they go before tests that leave it much to recover. */
export function brokerOutageTests({ broker }: BrokerUnderTest) {
  const env = () => ({ ...broker().env, AGENT_BUS_HUB_ID: `t${randomTag()}` });

  test("while it is down calls fail, /readyz says so and no hub starts; then nothing accepted is lost", {
    timeout: 120_000,
  }, async () => {
    const hub = await runHub({ env: env() });
    const load = await startLoad({ sites: [hub], duplicates: "after-unknown" });
    await load.more("accepted", 300);
    await broker().kill();
    try {
      const refusedStart = new RegExp(`exited with [1-9].*BusLogUnavailable.*${broker().proxy?.port}`, "s");
      await Promise.all([
        expect(hub.client().send({ to: "bob", payload: 1 })).rejects.toMatchObject(refusal("unavailable")),
        expect(runHub({ env: env() })).rejects.toThrow(refusedStart),
      ]);
      expect(await hub.readiness()).toBe(503);
    } finally {
      await broker().restart();
    }
    await load.more("accepted", 300);
    await eventually(async () => expect(await hub.readiness()).toBe(200));
    expect((await load.verify()).doubts).toBeGreaterThan(0);
  });
}

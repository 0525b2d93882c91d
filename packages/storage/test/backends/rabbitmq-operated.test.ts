import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import {
  type Certificates,
  makeCertificates,
  type RabbitMqBroker,
  startRabbitMq,
} from "../../../../test/brokers/index.ts";
import { freePort } from "../../../../test/support/free-port.ts";
import { BusLogUnavailable, deadMailbox } from "../../src/index.ts";
import { ALL, direct, openFixture } from "../conformance/fixture.ts";
import { rabbitSubject, recovered } from "./rabbitmq-subject.ts";

const bob = direct("bob");
const credentials = { user: "hub", password: "s3cret/p@ss" };
const patiently = { timeout: 30_000, interval: 100 };

describeWith("rabbitmq", "RabbitMQ with TLS, a login, policies and short time-outs", () => {
  let broker: RabbitMqBroker;
  let certificates: Certificates;
  let management_url: string;

  beforeAll(async () => {
    const port = await freePort();
    management_url = `http://127.0.0.1:${port}`;
    certificates = await makeCertificates();
    broker = await startRabbitMq({
      tls: certificates,
      credentials,
      plugins: ["rabbitmq_management"],
      config: { "management.tcp.ip": "127.0.0.1", "management.tcp.port": port },
      advancedConfig: "[{rabbit, [{channel_tick_interval, 200}]}].",
    });
  });
  afterAll(() => broker?.stop());

  const subject = (rabbitmq = {}, more = {}) =>
    rabbitSubject(() => broker, { tls: { ca: certificates.caFile }, ...rabbitmq }, more);

  async function setPolicy(hubId: string, definition: object, { path = "policies", queues = "inbox" } = {}) {
    const send = (method: string, body?: object) =>
      fetch(`${management_url}/api/${path}/%2F/${hubId}`, {
        method,
        headers: {
          "content-type": "application/json",
          authorization: `Basic ${btoa(`${credentials.user}:${credentials.password}`)}`,
        },
        body: JSON.stringify(body),
      });
    const pattern = `^${hubId}\\.bus\\.${queues}`;
    const reply = await send("PUT", { pattern, definition, priority: 0, "apply-to": "queues" });
    expect(reply.ok, await reply.text()).toBe(true);
    onTestFinished(async () => void (await send("DELETE")));
  }

  test("it works over TLS, passes over a node that is down, and reports what the broker guarantees", async () => {
    const url = `amqps://127.0.0.1:${await freePort()},${broker.url}`;
    const { append, values } = await openFixture(subject({ url }));
    await append([bob], 1);
    expect(await values(bob)).toEqual([1]);
    const { log } = await openFixture(subject({ management_url }));
    expect(log.durability).toMatchObject({ survives_power_loss: true, failover: false });
    expect(log.durability.summary).toContain("Nodes in the cluster: 1.");
    expect((await openFixture(subject({ queue_type: "classic" }))).log.durability.survives_power_loss).toBe(false);
  });

  test("a wrong password, an unknown authority and a closed port each name the address and no password", async () => {
    const closed = broker.url.replace(`:${broker.port}`, `:${await freePort()}`);
    const failures = [
      [{ url: broker.url.replace("s3cret", "s3cret2") }, /ACCESS.REFUSED/],
      [{ tls: undefined }, /certificate/],
      [{ url: closed }, /ECONNREFUSED/],
    ] as const;
    for (const [settings, reason] of failures) {
      const error = await openFixture(subject(settings)).catch((thrown) => thrown);
      expect(error).toBeInstanceOf(BusLogUnavailable);
      expect(error.message).toMatch(/^RabbitMQ at amqps:\/\/127\.0\.0\.1:\d+ /);
      expect(error.message).toMatch(reason);
      expect(`${error.stack} ${error.cause}`).not.toContain("s3cret");
    }
  });

  test("TLS files with an unencrypted URL are refused", async () => {
    await expect(openFixture(subject({ url: broker.url.replace("amqps", "amqp") }))).rejects.toThrow(/amqps:\/\//);
  });

  test.each([
    ["message-ttl", 60_000, {}],
    ["expires", 60_000, {}],
    ["max-length", 10, { path: "operator-policies" }],
    ["delivery-limit", 5, {}],
    ["max-age", "1h", { queues: "journal" }],
  ])("a policy with %s is refused at the start unless it is accepted by name", async (name, value, where) => {
    await setPolicy(name, { [name]: value }, where);
    await expect(openFixture(subject({ management_url }), name)).rejects.toThrow(`"${name}" under accept_data_loss`);
    await openFixture(subject({ management_url }));
    const { warnings } = await openFixture(subject({ management_url }, { accept_data_loss: [name] }), name);
    expect(warnings.join()).toContain(`sets ${name}`);
  });

  test("what an unseen policy removes becomes a dead letter, and a gap for the reader", async () => {
    await setPolicy("short", { "max-length": 1 });
    const { append, log } = await openFixture(subject(), "short");
    await append([bob], "pushed out", "kept");
    expect(await log.read(bob, ALL)).toMatchObject([{ body: '"kept"' }, { type: "gap", count: 1 }]);
    await vi.waitFor(async () => {
      await log.trim(0);
      const raw = expect.stringMatching(
        /^RabbitMQ removed from short\.bus\.inbox\.default\.bob \(maxlen\).*pushed out/s,
      );
      expect(await log.read(deadMailbox("default"), ALL)).toMatchObject([{ type: "undecodable", raw }]);
    }, patiently);
  });

  test("a length limit that refuses publishes is allowed, and fails the send", async () => {
    await setPolicy("full", { "max-length": 1, overflow: "reject-publish" });
    const { append, values, log } = await openFixture(subject({ management_url, queue_type: "classic" }), "full");
    await append([bob], 1);
    await expect(append([bob], 2)).rejects.toThrow(/length limit/);
    expect([await values(bob), log.outage]).toEqual([[1], undefined]);
  });

  test("a position acks correctly after the broker has timed its delivery out", async () => {
    await setPolicy("idle", { "consumer-timeout": 500 });
    const fixture = await openFixture(subject(), "idle");
    await fixture.append([bob], 1, 2, 3);
    const [, second] = await fixture.log.read(bob, ALL);
    await vi.waitFor(() => expect(broker.log()).toMatch(/acknowledgement on channel \d+ timed out/), patiently);
    await fixture.log.ack(bob, second?.position);
    await fixture.reopen();
    expect(await fixture.values(bob)).toEqual([3]);
  });

  test("under a memory alarm sends fail and say why, while reading and acknowledging go on", async () => {
    const fixture = await openFixture(subject());
    await fixture.append([bob], 1, 2);
    await broker.ctl("set_vm_memory_high_watermark", "0");
    try {
      await vi.waitFor(() => expect(fixture.append([], "waits")).rejects.toThrow(/low on memory/), patiently);
      expect(fixture.log.outage).toMatch(/low on memory/);
      await fixture.ack(bob, 1);
      expect(await fixture.values(bob)).toEqual([2]);
    } finally {
      await broker.ctl("set_vm_memory_high_watermark", "0.6");
    }
    await recovered(fixture);
    await fixture.append([bob], 3);
    expect(await fixture.values(bob)).toEqual([2, 3]);
  });
});

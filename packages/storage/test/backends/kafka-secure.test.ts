import { inspect } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { describeWith } from "../../../../test/brokers/describe-with.ts";
import { type Certificates, makeCertificates } from "../../../../test/brokers/index.ts";
import { FaultProxy } from "../../../../test/support/fault-proxy.ts";
import { freePort } from "../../../../test/support/free-port.ts";
import { BusLogUnavailable } from "../../src/index.ts";
import { ALL, direct, openFixture } from "../conformance/fixture.ts";
import { eventually, useKafka } from "./kafka-subject.ts";

const bob = direct("bob");
const open = (kafka: object) => openFixture({ settings: () => ({ kafka }) });
const failureOf = (kafka: object) => open(kafka).catch((error) => error);

test("a server that is down or silent stops the start, and is named", async () => {
  const down = await freePort();
  const silent = await FaultProxy.start(down);
  onTestFinished(() => silent.stop());
  silent.partition();
  for (const address of [`127.0.0.1:${down}`, `127.0.0.1:${silent.port}`]) {
    const error = await failureOf({ bootstrap_servers: address });
    expect(error).toBeInstanceOf(BusLogUnavailable);
    expect(error.message).toContain(address);
  }
});

test.each([
  ["127.0.0.1:port", /"127.0.0.1:port" is not a Kafka server: write host:port/],
  ["127.0.0.1:99999", /is not a Kafka server/],
  [" , ", /is not a Kafka server/],
  ["SSL://127.0.0.1:1", /asks for TLS: set kafka.tls/],
  ["SASL_PLAINTEXT://127.0.0.1:1", /asks for a login: set kafka.sasl/],
  ["me:secret@127.0.0.1:1", /^KAFKA_BOOTSTRAP_SERVERS takes no credentials(?!.*secret)/],
])("the server list %j is refused with a remedy", async (servers, message) => {
  await expect(open({ bootstrap_servers: servers })).rejects.toThrow(message);
});

describeWith("kafka", "Kafka with TLS and SASL", () => {
  const [username, password] = ["hub", "right-password"];
  let certificates: Certificates;
  const { broker } = useKafka(async () => {
    certificates = await makeCertificates();
    const config = { "connections.max.idle.ms": 2000, "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512" };
    const scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
    return {
      tls: certificates,
      credentials: { user: username, password },
      proxied: true,
      config: { ...config, "listener.name.client.scram-sha-512.sasl.jaas.config": scram },
    };
  });
  const secure = () => ({
    bootstrap_servers: broker().url,
    tls: { ca: certificates.caFile },
    sasl: { username, password },
    partitions: 1,
  });

  test("a position still acknowledges after the broker has closed the idle connections", async () => {
    const fixture = await open(secure());
    await fixture.append([bob], 1, 2);
    await fixture.reopen();
    const [first] = await fixture.log.read(bob, ALL);
    await eventually(() => expect(broker().proxy?.connections).toBe(0));
    await fixture.log.ack(bob, first?.position);
    await fixture.append([bob], 3);
    expect(await fixture.journal()).toHaveLength(3);
    await fixture.reopen();
    expect(await fixture.values(bob)).toEqual([2, 3]);
  });

  test("SCRAM logs in, through a list in which another server is down", async () => {
    const user = ["--entity-type", "users", "--entity-name", username];
    await broker().tool("configs", "--alter", ...user, "--add-config", `SCRAM-SHA-512=[password=${password}]`);
    const { append, values } = await open({
      ...secure(),
      bootstrap_servers: `127.0.0.1:${await freePort()}, SASL_SSL://${broker().url},`,
      sasl: { mechanism: "SCRAM-SHA-512", username, password },
    });
    await append([bob], 1);
    expect(await values(bob)).toEqual([1]);
  });

  test("a wrong password stops the start, and is not repeated", async () => {
    const error = await failureOf({ ...secure(), sasl: { username, password: "wrong-password" } });
    expect(error.message).toMatch(/authentication failed/i);
    expect(inspect(error, { depth: null })).not.toContain("wrong-password");
  });

  test("a certificate from an unknown authority is refused", async () => {
    expect((await failureOf({ ...secure(), tls: {} })).message).toMatch(/certificate/);
  });
});

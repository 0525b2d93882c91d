import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect, headers, type Msg } from "@nats-io/transport-node";
import { onTestFinished, vi } from "vitest";
import { type BrokerOptions, startNats } from "../brokers/index.ts";
import { startTestHub, type TestHubOptions } from "../support/test-hub.ts";
import { reader } from "./streams.ts";

export const PATIENTLY = { timeout: 20_000, interval: 20 };

export async function startServer(options?: BrokerOptions) {
  const server = await startNats(options);
  onTestFinished(() => server.stop());
  return server;
}

/** A plain NATS client, as a swarm would use it. */
export async function nativeClient(port: number) {
  const connection = await connect({ servers: `127.0.0.1:${port}`, reconnect: false });
  onTestFinished(() => connection.close());
  const manager = await jetstreamManager(connection);
  const withHeaders = (given: Record<string, string>) => {
    const made = headers();
    for (const [name, value] of Object.entries(given)) made.set(name, value);
    return { headers: made };
  };
  const text = (body: unknown) => (typeof body === "string" ? body : JSON.stringify(body));
  return {
    connection,
    manager,
    publish: (subject: string, body: unknown, given: Record<string, string> = {}) =>
      jetstream(connection).publish(subject, text(body), withHeaders(given)),
    /** Answers an offer under one of its headers. */
    answer(offer: Pick<Msg, "subject" | "headers">, signal: string, body: unknown, names = ["Agentbus-Task-Id"]) {
      const copied = Object.fromEntries(names.map((name) => [name, offer.headers?.get(name) ?? ""]));
      connection.publish(offer.subject.replace(/pending$/, signal), text(body), withHeaders(copied));
      return connection.flush();
    },
    async follow(subject: string) {
      const subscription = connection.subscribe(subject);
      await connection.flush();
      return reader(subscription);
    },
    /** All that the stream holds. */
    async stored() {
      const { state } = await manager.streams.info("SWARM");
      const all = Array.from({ length: state.messages }, (_, index) => state.first_seq + index);
      return (await Promise.all(all.map((seq) => manager.streams.getMessage("SWARM", { seq })))).flatMap(
        (each) => each ?? [],
      );
    },
  };
}

/** A hub with a bridge that is connected, and a native client. */
export async function startBridged(bridge: object = {}, options: TestHubOptions = {}, serverOptions?: BrokerOptions) {
  const server = await startServer(serverOptions);
  const config = { ...options.config, nats_bridge: { url: server.url, topics: ["builds.>"], ...bridge } };
  const hub = await startTestHub({ ...options, config });
  await vi.waitUntil(() => hub.logs.some(({ msg }) => msg.endsWith(": connected")), PATIENTLY);
  return { server, hub, native: await nativeClient(server.port), alice: await hub.agent("alice") };
}

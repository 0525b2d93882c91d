import { once } from "node:events";
import { connect } from "node:net";
import { SECOND } from "@agentbus/protocol";
import { type Server, serverOf, splitUrls } from "../broker/address.ts";
import { endpointOf } from "../kafka/endpoint.ts";
import { BROKERS, type Broker, resolveBackend } from "../resolver.ts";
import type { StorageSettings } from "../settings.ts";

const DIAL_MS = 2 * SECOND;
const USUAL_PORTS: Record<string, number> = { amqp: 5672, amqps: 5671, nats: 4222, tls: 4222 };

async function serversOf(settings: StorageSettings): Promise<readonly Server[]> {
  const broker = resolveBackend(settings) as Broker;
  if (broker === "kafka") return endpointOf(settings.kafka, "").servers;
  if (broker === "redis") {
    const { RedisServer } = await import("../redis/server.ts");
    return [await new RedisServer(settings.redis, BROKERS.redis.variable).locate()];
  }
  const urls = splitUrls(String(BROKERS[broker].address(settings))).map((text) => new URL(text));
  return urls.map((url) => serverOf(url, USUAL_PORTS[url.protocol.slice(0, -1)] ?? 0));
}

async function dial(server: Server): Promise<void> {
  const socket = connect(server);
  await once(socket, "connect", { signal: AbortSignal.timeout(DIAL_MS) }).finally(() => socket.destroy());
}

/** Whether one of the broker's addresses takes a connection. Unlike opening the log, a follower may try this. */
export async function reachesBroker(settings: StorageSettings): Promise<boolean> {
  try {
    await Promise.any((await serversOf(settings)).map(dial));
    return true;
  } catch {
    return false;
  }
}

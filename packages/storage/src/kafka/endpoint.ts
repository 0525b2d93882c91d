import { quote } from "@agentbus/protocol";
import type { SASLOptions } from "kafkajs";
import type { Fence } from "../backend.ts";
import type { Server } from "../broker/address.ts";
import { readTlsFiles } from "../tls-settings.ts";
import type { KafkaSettings } from "./settings.ts";

/** Where a cluster is, and how to get in. */
export interface Endpoint {
  readonly servers: readonly Server[];
  /** The servers, as messages show them. */
  readonly address: string;
  readonly clientId: string;
  readonly tls: ReturnType<typeof readTlsFiles> | undefined;
  readonly sasl: SASLOptions | undefined;
  /** Nothing is sent while it is not held. */
  readonly fence?: Fence;
}

const DEFAULT_PORT = 9092;
const SERVER = /^(?:(\w+):\/\/)?(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?\/?$/i;

/** Takes `host:port`, and the `PROTOCOL://host:port` that Kafka's own settings use. */
function parseServer(text: string, { tls, sasl }: KafkaSettings): Server {
  const [, protocol = "", ipv6, host = ipv6, port = DEFAULT_PORT] = SERVER.exec(text) ?? [];
  if (host === undefined || Number(port) < 1 || Number(port) > 65_535) {
    throw new Error(`${quote(text)} is not a Kafka server: write host:port, with commas between several`);
  }
  // Going on would send in the clear what the operator believes to be protected.
  if (/ssl/i.test(protocol) && !tls) throw new Error(`${quote(text)} asks for TLS: set kafka.tls, to {} at least`);
  if (/sasl/i.test(protocol) && !sasl) throw new Error(`${quote(text)} asks for a login: set kafka.sasl`);
  return { host, port: Number(port) };
}

export function endpointOf(settings: KafkaSettings, hubId: string): Endpoint {
  const list = settings.bootstrap_servers ?? "";
  if (list.includes("@")) {
    throw new Error("KAFKA_BOOTSTRAP_SERVERS takes no credentials: list host:port, and put them under kafka.sasl");
  }
  const parts = list.match(/[^\s,]+/g) ?? [list];
  return {
    servers: parts.map((part) => parseServer(part, settings)),
    address: parts.join(","),
    clientId: `agentbus-${hubId}`,
    tls: settings.tls && readTlsFiles(settings.tls),
    sasl: settings.sasl,
  };
}

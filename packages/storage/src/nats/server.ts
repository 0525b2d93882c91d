import { readFileSync } from "node:fs";
import { SECOND } from "@agentbus/protocol";
import { credsAuthenticator, type NatsConnection, type NodeConnectionOptions } from "@nats-io/transport-node";
import { parseBrokerUrl, splitUrls } from "../broker/address.ts";
import { BROKERS } from "../resolver.ts";
import type { StorageSettings } from "../settings.ts";
import { readTlsFiles } from "../tls-settings.ts";
import { dial } from "./dial.ts";

/** Shared among the servers. */
const CONNECT_TIMEOUT = 6 * SECOND;

/** A NATS server or cluster: its addresses, TLS and credentials. */
export class NatsServer {
  /** Safe to show. */
  readonly name: string;
  readonly secrets: readonly string[];
  readonly #options: NodeConnectionOptions;

  constructor(
    { url: list = "", tls, credentials_file }: StorageSettings["nats"],
    setting: string = BROKERS.nats.variable,
  ) {
    const urls = splitUrls(list).map((text) => parseBrokerUrl(text, setting, ["nats", "tls"]));
    const { username, password } = urls.find((each) => each.username) ?? {};
    const secure = tls !== undefined || urls.some(({ url }) => url.protocol === "tls:");
    this.name = `NATS at ${urls.map(({ address }) => address).join(",")}`;
    this.secrets = urls.flatMap(({ secrets }) => secrets);
    this.#options = {
      name: "agentbus",
      servers: urls.map(({ url }) => url.host),
      ...(password === undefined ? { token: username } : { user: username, pass: password }),
      ...(credentials_file && { authenticator: credsAuthenticator(readFileSync(credentials_file)) }),
      ...(secure && { tls: readTlsFiles(tls) }),
      timeout: CONNECT_TIMEOUT / urls.length,
      reconnect: false,
      // Otherwise each request captures a stack trace.
      noAsyncTraces: true,
    };
  }

  /** The connection never reconnects, so that every new one is checked. */
  connect(): Promise<NatsConnection> {
    return dial({ ...this.#options });
  }
}

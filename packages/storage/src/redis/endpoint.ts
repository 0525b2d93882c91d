import { isIP } from "node:net";
import { quote, SECOND } from "@agentbus/protocol";
import { Redis } from "ioredis";
import { parseBrokerUrl, serverOf } from "../broker/address.ts";
import { readTlsFiles, type TlsSettings } from "../tls-settings.ts";

export const CONNECT_TIMEOUT = 4 * SECOND;

/** Where a Redis or a Sentinel is, and how to log in. */
export interface Endpoint {
  /** Safe to show. */
  readonly address: string;
  readonly secrets: readonly string[];
  readonly host: string;
  readonly port: number;
  readonly db: number;
  readonly login: { username?: string; password?: string };
  readonly tls: object | undefined;
}

export function endpointOf(text: string, variable: string, tls: TlsSettings | undefined, usualPort = 6379): Endpoint {
  const { url, address, username, password, secrets } = parseBrokerUrl(text, variable, ["redis", "rediss"]);
  const database = url.pathname.slice(1);
  if (!/^\d*$/.test(database)) throw new Error(`${variable} ends in ${quote(database)}: use a database's number`);
  if (url.search) throw new Error(`${variable} has options behind a "?", which are not read: leave them off`);
  return {
    address,
    secrets,
    ...serverOf(url, usualPort),
    db: Number(database),
    // As in redis-cli, a lone word before the `@` is the password.
    login: password === undefined ? { password: username } : { username, password },
    tls: url.protocol === "rediss:" || tls !== undefined ? readTlsFiles(tls) : undefined,
  };
}

/** A client that has yet to connect, and that does so only once. */
export function clientFor({ host, port, login, tls }: Endpoint): Redis {
  return new Redis({
    host,
    port,
    ...login,
    tls: tls && { ...tls, servername: isIP(host) ? undefined : host },
    protocol: 2,
    connectionName: "agentbus",
    connectTimeout: CONNECT_TIMEOUT,
    disconnectTimeout: 0,
    lazyConnect: true,
    enableReadyCheck: false,
    // ioredis would send unanswered commands again on a new connection, and so store a write twice.
    retryStrategy: () => null,
    autoResendUnfulfilledCommands: false,
    enableOfflineQueue: false,
  });
}

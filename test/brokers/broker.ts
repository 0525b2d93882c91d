import { FaultProxy } from "../support/fault-proxy.ts";
import { freePort } from "../support/free-port.ts";
import type { Certificates } from "./certificates.ts";
import { type Command, ServerProcess, temporaryFolder } from "./server-process.ts";

/** The hub's variable for each broker's address. */
const ADDRESS_VARIABLES = {
  rabbitmq: "AGENT_BUS_RABBITMQ_URL",
  kafka: "KAFKA_BOOTSTRAP_SERVERS",
  nats: "AGENT_BUS_NATS_URL",
  redis: "AGENT_BUS_REDIS_URL",
} as const;

export type BrokerName = keyof typeof ADDRESS_VARIABLES;
export const BROKER_NAMES = Object.keys(ADDRESS_VARIABLES) as BrokerName[];

export type Settings = Record<string, string | number | boolean>;

export interface BrokerOptions {
  /** Settings in the broker's own words, as keys and values or as text. They win over the launcher's. */
  config?: Settings | string;
  /** Clients must use TLS. */
  tls?: Certificates;
  /** Clients must log in. The URL carries these, except for Kafka, which takes them by SASL/PLAIN. */
  credentials?: { user: string; password: string };
  /** Puts a fault proxy, `proxy`, in front of the broker. `url` and `env` then lead through it. */
  proxied?: boolean;
  /** Runs as in production, instead of starting quickly and sparing the processor. */
  benchmark?: boolean;
}

export interface Broker {
  readonly name: BrokerName;
  /** For Kafka, the bootstrap list: `host:port,...`. */
  readonly url: string;
  /** The broker's own port, never the proxy's. */
  readonly port: number;
  /** The variables that put a hub on this broker. */
  readonly env: Record<string, string>;
  readonly proxy: FaultProxy | undefined;
  /** Holds its settings and data. */
  readonly folder: string;
  /** The end of its log since it last started. */
  log(): string;
  /** SIGKILL. */
  kill(): Promise<void>;
  /** Kills it if it runs, and starts it on the same ports and data. */
  restart(): Promise<void>;
  /** Kills it and deletes its data. */
  stop(): Promise<void>;
}

/** Where a broker is to run. */
export interface Site {
  folder: string;
  port: number;
  /** The port that clients dial: the proxy's, if there is one. */
  publicPort: number;
}

/** How to run a broker whose files have been written. */
export interface Plan {
  url: string;
  command: Command;
  ready: RegExp;
  /** A program that the broker needs beside it, and that lives through its restarts. */
  companion?: { command: Command; ready: RegExp };
}

export async function launch(
  name: BrokerName,
  options: BrokerOptions,
  prepare: (site: Site) => Promise<Plan>,
): Promise<Broker> {
  const folder = await temporaryFolder(name);
  const port = await freePort();
  const proxy = options.proxied ? await FaultProxy.start(port) : undefined;
  let companion: ServerProcess | undefined;
  let server: ServerProcess | undefined;

  const kill = async (): Promise<void> => server?.kill();
  const stop = async (): Promise<void> => {
    await Promise.all([kill(), companion?.kill(), proxy?.stop()]);
    await folder.remove();
  };

  try {
    const plan = await prepare({ folder: folder.path, port, publicPort: proxy?.port ?? port });
    const restart = async (): Promise<void> => {
      await kill();
      server = await ServerProcess.start({ cwd: folder.path, ...plan.command }, plan.ready);
    };
    if (plan.companion) companion = await ServerProcess.start(plan.companion.command, plan.companion.ready);
    await restart();
    const env = hubEnvironment(name, plan.url);
    const log = (): string => server?.output ?? "";
    return { name, url: plan.url, port, env, proxy, folder: folder.path, log, kill, restart, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

export function hubEnvironment(name: BrokerName, url: string): Record<string, string> {
  return { AGENT_BUS_LOG_BACKEND: name, [ADDRESS_VARIABLES[name]]: url };
}

export function loopbackUrl(scheme: string, port: number, credentials: BrokerOptions["credentials"]): string {
  const login = credentials && `${encodeURIComponent(credentials.user)}:${encodeURIComponent(credentials.password)}@`;
  return `${scheme}://${login ?? ""}127.0.0.1:${port}`;
}

/** A settings file. Extra text comes last, where all four brokers let it win. */
export function configText(defaults: Settings, extra: BrokerOptions["config"], separator: string): string {
  const [settings, text] = typeof extra === "string" ? [defaults, extra] : [{ ...defaults, ...extra }, ""];
  return [...Object.entries(settings).map(([key, value]) => `${key}${separator}${value}`), text, ""].join("\n");
}

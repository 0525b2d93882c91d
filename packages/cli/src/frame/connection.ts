import { type AgentBus, type ConnectOptions, createClient, homeFolder } from "@agentbus/client";
import { duration, type FlagValues, HOME_FLAG, JSON_FLAG } from "./flags.ts";

/** The flags that say which hub to call, and as whom. */
export const CONNECTION_FLAGS = {
  as: { value: "NAME", help: "The agent to act as (default: AGENT_BUS_AGENT, else the token's name)" },
  tenant: { value: "TENANT", help: "The tenant to act in, with the owner token" },
  url: { value: "URL", help: "The hub (default: AGENT_BUS_URL, else the one running on the home)" },
  token: { value: "TOKEN", help: "The token (default: AGENT_BUS_TOKEN, else the home's owner token)" },
  ...HOME_FLAG,
  retry: { value: "TIME", type: duration, help: "Keep trying this long while the hub is unavailable (default: 0)" },
} as const;

/** What a command that calls the hub and prints its reply takes. */
export const CALL_FLAGS = { ...JSON_FLAG, ...CONNECTION_FLAGS } as const;

export type ConnectionFlags = FlagValues<typeof CONNECTION_FLAGS>;

export function homeOf({ home }: Pick<ConnectionFlags, "home">): string {
  return homeFolder(home ? { AGENT_BUS_HOME: home } : process.env);
}

/** The hub that the user has named, if not the home's. */
export function urlOf({ url }: Pick<ConnectionFlags, "url"> = {}): string | undefined {
  return url ?? (process.env.AGENT_BUS_URL?.trim() || undefined);
}

export function connectOptions(flags: ConnectionFlags): ConnectOptions {
  const { as: agent, tenant, url, token, retry: retryMs = 0 } = flags;
  return { agent, tenant, url, token, retryMs, home: homeOf(flags) };
}

/** A client that needs no closing. It calls over HTTP, which starts fastest, and gives each payload as `RawJson`. */
export function clientFor(flags: ConnectionFlags, more: ConnectOptions = {}): AgentBus {
  return createClient({ ...connectOptions(flags), transport: "http", rawPayloads: true, ...more });
}

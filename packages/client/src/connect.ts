import { BusError, parseKeepingRaw, quote } from "@agentbus/protocol";
import { AgentBus, type ClientOptions } from "./agent-bus.ts";
import { decodeExact } from "./exact-json.ts";
import { HttpTransport } from "./http-transport.ts";
import { type Environment, findLocalHub, homeFolder, NoLocalHub, readLocalAddress, sameHub } from "./local-hub.ts";
import { dial } from "./socket.ts";
import { StreamTransport } from "./stream-transport.ts";
import type { Endpoint } from "./transport.ts";

export interface ConnectOptions extends ClientOptions {
  /** Default: `AGENT_BUS_URL`, else the hub that runs on the home. */
  url?: string;
  /** Default: `AGENT_BUS_TOKEN`, else for the home's own hub its owner token. A function is asked for each connection. */
  token?: string | (() => Promise<string>);
  /** Default: `AGENT_BUS_HOME`, else `~/.agentbus`. */
  home?: string;
  /** The PEM certificate of a private authority that signed the hub's. */
  ca?: string;
  /** `http` makes a request for each call, and has no live feed. Default `stream`: one WebSocket. */
  transport?: "stream" | "http";
  /** Gives each `payload` and `meta` as a `RawJson`, with the text that was sent, instead of parsing it. */
  rawPayloads?: boolean;
  env?: Environment;
}

function checkedUrl(url: string): string {
  if (/^https?:\/\/[^/@]+(\/|$)/i.test(url) && URL.canParse(url)) return url;
  throw new BusError(
    "invalid_request",
    `${quote(url.replace(/[^/]*@/, ""))} is not a hub's URL: write one like http://127.0.0.1:7600`,
  );
}

function checkedToken(token: string): string {
  if (/^[\w.-]+$/.test(token)) return token;
  throw new BusError("unauthenticated", "the token is not a JWT: pass just what `agentbus token create` printed");
}

/** Where the options and the environment say that the hub is. */
export async function findEndpoint({ env = process.env, ...options }: ConnectOptions): Promise<Endpoint> {
  const home = options.home ?? homeFolder(env);
  const url = (options.url ?? env.AGENT_BUS_URL)?.trim();
  const token = (
    typeof options.token === "function" ? await options.token() : (options.token ?? env.AGENT_BUS_TOKEN)
  )?.trim();
  if (url && token) {
    return { url: checkedUrl(url), token: checkedToken(token), tls: options.ca ? { ca: options.ca } : undefined };
  }
  const address = readLocalAddress(home);
  if (url && !(address && sameHub(checkedUrl(url), address.url))) {
    throw new BusError(
      "unauthenticated",
      `the hub at ${checkedUrl(url)} needs a token: set AGENT_BUS_TOKEN to one that \`agentbus token create\` printed there`,
    );
  }
  const hub = await findLocalHub(home);
  if (!hub) throw new NoLocalHub(home);
  return token ? { ...hub, token: checkedToken(token) } : hub;
}

/** A client that connects on its first call. */
export function createClient(options: ConnectOptions = {}): AgentBus {
  const find = (): Promise<Endpoint> => findEndpoint(options);
  const decode = options.rawPayloads ? parseKeepingRaw : decodeExact;
  const transport =
    options.transport === "http" ? new HttpTransport(find, decode) : new StreamTransport(find, decode, dial);
  const agent = options.agent ?? ((options.env ?? process.env).AGENT_BUS_AGENT?.trim() || undefined);
  return new AgentBus(transport, { ...options, agent });
}

/** A client whose hub and token have been tried. It rejects at once if they do not work. */
export async function connect(options: ConnectOptions = {}): Promise<AgentBus> {
  const bus = createClient(options);
  try {
    await bus.call("whoami", {}, { retryMs: 0 });
    return bus;
  } catch (error) {
    await bus.close();
    throw error;
  }
}

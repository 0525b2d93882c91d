import { BusError, errorMessage, type FeedItem, type Message, type Reply } from "@agentbus/protocol";

/** One way of reaching a hub. It tries once: retrying is the client's job. */
export interface Transport {
  /** Rejects with `unavailable` if there was no reply, and with the signal's reason if that aborts. */
  call(action: string, input: object, signal?: AbortSignal): Promise<Reply>;
  /** Resolves once the hub has the listener in place. The feed ends when `signal` aborts. */
  listen(input: object, signal: AbortSignal): Promise<AsyncIterable<FeedItem<Message>>>;
  close(): Promise<void>;
}

/** Where a hub is, and how to be let in. */
export interface Endpoint {
  url: string;
  token: string;
  tls?: { ca: string; allowPartialTrustChain?: boolean; checkServerIdentity?: () => undefined };
}

/** Asked again for each new connection, since a local hub may come back on another port. */
export type FindEndpoint = () => Promise<Endpoint>;

/** Turns a hub's JSON into values. */
export type Decode = (text: string) => unknown;

/** A path under the hub's URL, which may have a prefix of its own behind a proxy. */
export function urlOf({ url }: Pick<Endpoint, "url">, path: string): URL {
  return new URL(url.replace(/\/+$/, "") + path);
}

export function unreachable({ url }: Pick<Endpoint, "url">, cause: unknown): BusError {
  const code = (cause as NodeJS.ErrnoException | undefined)?.code;
  const why = errorMessage(cause) || code;
  const remedy = /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(`${code}`)
    ? "name its authority's certificate in NODE_EXTRA_CA_CERTS"
    : "check that it is running";
  return new BusError("unavailable", `cannot reach the hub at ${url} (${why}): ${remedy}`, { cause });
}

/** The reply in an HTTP body, which a proxy or another program may have written instead of a hub. */
export function replyIn(endpoint: Endpoint, status: number | undefined, body: string, decode: Decode): Reply {
  if (body.startsWith('{"ok":')) return decode(body) as Reply;
  if (status !== undefined && status >= 500) throw unreachable(endpoint, `HTTP ${status}`);
  throw new BusError("not_found", `${endpoint.url} answered HTTP ${status}, and is not an AgentBus hub: check the URL`);
}

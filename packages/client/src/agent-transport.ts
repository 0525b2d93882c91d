import { BusError, type FeedItem, hasRole, type Message, parseKeepingRaw, type Reply } from "@agentbus/protocol";
import { AgentBus } from "./agent-bus.ts";
import { HttpTransport } from "./http-transport.ts";
import { dial } from "./socket.ts";
import { StreamTransport } from "./stream-transport.ts";
import type { Endpoint, FindEndpoint, Transport } from "./transport.ts";

const TOKEN_TTL = "12h";

/** A client for a call or two with whatever token `find` gives. */
export function clientOf(find: FindEndpoint): AgentBus {
  return new AgentBus(new HttpTransport(find, JSON.parse), { retryMs: 0 });
}

/**
 * A connection with one agent's rights and no more. An operator's token is used only to make a token for that agent,
 * and to make another when that has expired. Payloads come as `RawJson`.
 */
export class AgentTransport implements Transport {
  #stream: Transport;
  #made: string | undefined;

  constructor(
    private readonly find: FindEndpoint,
    private readonly agent: string,
  ) {
    this.#stream = this.#open();
  }

  #open(): Transport {
    return new StreamTransport(() => this.#endpoint(), parseKeepingRaw, dial);
  }

  async #endpoint(): Promise<Endpoint> {
    const endpoint = await this.find();
    if (this.#made === undefined) {
      const given = clientOf(async () => endpoint);
      if (!hasRole((await given.call("whoami", {})).roles, "operator")) return endpoint;
      this.#made = (await given.call("create_token", { name: this.agent, ttl: TOKEN_TTL })).token;
    }
    return { ...endpoint, token: this.#made };
  }

  async call(action: string, input: object, signal?: AbortSignal): Promise<Reply> {
    const stream = this.#stream;
    const reply = await stream.call(action, input, signal).catch((error) => {
      if (error instanceof BusError && error.code === "unauthenticated") return error.toFailure();
      // Another call has renewed the token, and closed the stream under this one.
      if (stream !== this.#stream && !signal?.aborted) return undefined;
      throw error;
    });
    // A revoked token stays refused: making another would undo what the operator did.
    if (reply && (reply.ok || reply.error.code !== "unauthenticated" || /revoked/.test(reply.error.message)))
      return reply;
    if (stream === this.#stream) {
      this.#made = undefined;
      this.#stream = this.#open();
      await stream.close();
    }
    return this.#stream.call(action, input, signal);
  }

  listen(input: object, signal: AbortSignal): Promise<AsyncIterable<FeedItem<Message>>> {
    return this.#stream.listen(input, signal);
  }

  close(): Promise<void> {
    return this.#stream.close();
  }
}

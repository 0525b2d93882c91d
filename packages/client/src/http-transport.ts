import { BusError, type FeedItem, type Message, PATHS, type Reply, SECOND } from "@agentbus/protocol";
import { encodeExact } from "./exact-json.ts";
import { httpRequest } from "./http-request.ts";
import { type Decode, type Endpoint, type FindEndpoint, replyIn, type Transport } from "./transport.ts";

// A redrive of every dead letter, or a long replay, answers only when it is done.
const TIMEOUT_MS = 300 * SECOND;

/** A request for each call. It starts fastest, which suits a command that makes one or two. */
export class HttpTransport implements Transport {
  #endpoint: Promise<Endpoint> | undefined;

  constructor(
    private readonly findEndpoint: FindEndpoint,
    private readonly decode: Decode,
  ) {}

  async call(action: string, input: object, signal?: AbortSignal): Promise<Reply> {
    const body = encodeExact({ action, ...input });
    try {
      this.#endpoint ??= this.findEndpoint();
      const endpoint = await this.#endpoint;
      const { status, text } = await httpRequest(endpoint, { path: PATHS.bus, body, timeoutMs: TIMEOUT_MS, signal });
      return replyIn(endpoint, status, text, this.decode);
    } catch (error) {
      this.#endpoint = undefined;
      throw error;
    }
  }

  async listen(): Promise<AsyncIterable<FeedItem<Message>>> {
    throw new BusError("invalid_request", 'the live feed needs the stream: connect without transport: "http"');
  }

  async close(): Promise<void> {}
}

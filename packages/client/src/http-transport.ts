import { BusError, type FeedItem, type Message, PATHS, type Reply, SECOND } from "@agentbus/protocol";
import { encodeExact } from "./exact-json.ts";
import { httpRequest } from "./http-request.ts";
import { type Decode, type Endpoint, type FindEndpoint, replyIn, type Transport } from "./transport.ts";

// A redrive of every dead letter, or a long replay, answers only when it is done.
const TIMEOUT_MS = 300 * SECOND;

/** A request for each call. It starts fastest, which suits a command that makes one or two. */
export class HttpTransport implements Transport {
  #endpoint: Promise<Endpoint> | undefined;
  readonly #underWay = new Set<AbortController>();

  constructor(
    private readonly findEndpoint: FindEndpoint,
    private readonly decode: Decode,
  ) {}

  async call(action: string, input: object, signal?: AbortSignal): Promise<Reply> {
    const body = encodeExact({ action, ...input });
    const stop = new AbortController();
    const abort = (): void => stop.abort(signal?.reason);
    signal?.throwIfAborted();
    signal?.addEventListener("abort", abort);
    this.#underWay.add(stop);
    try {
      this.#endpoint ??= this.findEndpoint();
      const endpoint = await this.#endpoint;
      // The home's hub proves itself for each call: another program may have its port by the next.
      if ("pid" in endpoint) this.#endpoint = undefined;
      const request = { path: PATHS.bus, body, timeoutMs: TIMEOUT_MS, signal: stop.signal };
      const { status, text } = await httpRequest(endpoint, request);
      return replyIn(endpoint, status, text, this.decode);
    } catch (error) {
      this.#endpoint = undefined;
      throw error;
    } finally {
      this.#underWay.delete(stop);
      signal?.removeEventListener("abort", abort);
    }
  }

  async listen(): Promise<AsyncIterable<FeedItem<Message>>> {
    throw new BusError("invalid_request", 'the live feed needs the stream: connect without transport: "http"');
  }

  async close(): Promise<void> {
    for (const stop of this.#underWay) stop.abort(new BusError("unavailable", "the client was closed"));
  }
}

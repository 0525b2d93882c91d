import { BusError, FeedBuffer, type FeedItem, type Message, type Reply } from "@agentbus/protocol";
import { encodeExact } from "./exact-json.ts";
import type { Dial, HubSocket } from "./socket.ts";
import type { Decode, FindEndpoint, Transport } from "./transport.ts";

type Incoming = { call?: number } & (Reply | { feed: FeedItem<Message>[] });

interface Call {
  resolve(reply: Reply): void;
  reject(error: unknown): void;
  feed?: FeedBuffer<Message>;
}

const HELD_FEED_ITEMS = 10_000;

// With sizes counted at three bytes a character, this keeps a frame's text below V8's costly large-object size.
const USUAL_FRAME_BYTES = 256 * 1024;

// A browser has neither `process` nor `Buffer`.
const afterTick: (run: () => void) => void = globalThis.process?.nextTick ?? queueMicrotask;
const byteLength: (text: string) => number = globalThis.Buffer?.byteLength ?? ((text) => new Blob([text]).size);

/** One WebSocket, opened on demand. The calls of one tick share a frame. */
export class StreamTransport implements Transport {
  // Not a Map: V8's outgrown tables keep their values until a full collection, and these hold every reply.
  readonly #calls: Record<number, Call> = {};
  #open = 0;
  #outgoing: { id: number; text: string }[] = [];
  #lastId = 0;
  #socket: HubSocket | undefined;
  #connecting: Promise<void> | undefined;

  constructor(
    private readonly findEndpoint: FindEndpoint,
    private readonly decode: Decode,
    private readonly dial: Dial,
  ) {}

  call(action: string, input: object, signal?: AbortSignal): Promise<Reply> {
    return this.#start(action, input, signal);
  }

  async listen(input: object, signal: AbortSignal): Promise<AsyncIterable<FeedItem<Message>>> {
    const feed = new FeedBuffer<Message>({ items: HELD_FEED_ITEMS });
    const reply = await this.#start("listen", input, signal, feed);
    if (!reply.ok) throw BusError.from(reply.error);
    return feed;
  }

  #start(action: string, input: object, signal: AbortSignal | undefined, feed?: FeedBuffer<Message>): Promise<Reply> {
    const id = ++this.#lastId;
    const reply = new Promise<Reply>((resolve, reject) => {
      signal?.throwIfAborted();
      this.#queue(id, encodeExact({ call: id, action, ...input }));
      if (this.#open++ === 0) this.#socket?.hold(true);
      this.#calls[id] = { resolve, reject, feed };
    });
    if (!signal) return reply;
    const cancel = (): void => {
      const call = this.#take(id);
      if (!call) return;
      call.reject(signal.reason);
      call.feed?.end();
      this.#outgoing = this.#outgoing.filter((each) => each.id !== id);
      if (this.#socket) this.#queue(0, `{"action":"cancel","call":${id}}`);
    };
    signal.addEventListener("abort", cancel, { once: true });
    return feed ? reply : reply.finally(() => signal.removeEventListener("abort", cancel));
  }

  #take(id: number): Call | undefined {
    const call = this.#calls[id];
    delete this.#calls[id];
    // An idle connection does not keep a program from ending.
    if (call && --this.#open === 0) this.#socket?.hold(false);
    return call;
  }

  #queue(id: number, text: string): void {
    // This runs after the promise jobs of the tick, so calls made in reply to one frame go out in one frame too.
    if (this.#outgoing.push({ id, text }) === 1) afterTick(this.#flush);
  }

  readonly #flush = (): void => {
    const socket = this.#socket;
    if (this.#outgoing.length === 0) return;
    if (!socket) {
      this.#connecting ??= this.#connect();
      return;
    }
    let frame: string[] = [];
    let frameBytes = 0;
    for (const { id, text } of this.#outgoing.splice(0)) {
      // No character takes more than three bytes for each code unit, which spares small calls the count.
      const bytes = (text.length * 3 < socket.frameBytes / 8 ? text.length * 3 : byteLength(text)) + 2;
      if (bytes > socket.frameBytes) {
        const message = `the call is ${bytes} bytes and the limit is ${socket.frameBytes}: send a link to the data, or split it`;
        this.#take(id)?.reject(new BusError("too_large", message));
        continue;
      }
      if (
        frame.length === socket.frameActions ||
        (frame.length > 0 && frameBytes + bytes > Math.min(socket.frameBytes, USUAL_FRAME_BYTES))
      ) {
        socket.send(`[${frame.join(",")}]`);
        [frame, frameBytes] = [[], 0];
      }
      frame.push(text);
      frameBytes += bytes;
    }
    if (frame.length > 0) socket.send(`[${frame.join(",")}]`);
  };

  async #connect(): Promise<void> {
    try {
      const events = { frame: (text: string) => this.#receive(text), closed: (error: BusError) => this.#fail(error) };
      this.#socket = await this.dial(await this.findEndpoint(), events);
      this.#socket.hold(this.#open > 0);
      this.#flush();
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#connecting = undefined;
    }
  }

  #receive(text: string): void {
    for (const incoming of this.decode(text) as Incoming[]) {
      const { call: id, ...reply } = incoming;
      if ("feed" in reply) for (const item of reply.feed) this.#calls[id ?? 0]?.feed?.push(item);
      else if (id !== undefined) this.#answer(id, reply);
      // A failure with no call is about a whole frame, and nothing tells which calls were in it.
      else if (!reply.ok) this.#rejectAll(BusError.from(reply.error));
    }
  }

  #answer(id: number, reply: Reply): void {
    const call = this.#calls[id];
    if (!call) return;
    if (!call.feed || !reply.ok) this.#take(id);
    if (!reply.ok) call.feed?.end(BusError.from(reply.error));
    call.resolve(reply);
  }

  #fail(error: unknown): void {
    this.#socket = undefined;
    this.#rejectAll(error);
  }

  #rejectAll(error: unknown): void {
    this.#outgoing = [];
    for (const id of Object.keys(this.#calls).map(Number)) {
      const call = this.#take(id);
      call?.reject(error);
      call?.feed?.end(error);
    }
  }

  async close(): Promise<void> {
    await this.#connecting;
    await this.#socket?.close();
  }
}

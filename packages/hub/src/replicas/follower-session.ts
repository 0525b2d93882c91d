import { type Caller, type Context, failureOf } from "@agentbus/core";
import { BusError, type FeedItem, KIB, MIB, parseKeepingRaw, type RawJson } from "@agentbus/protocol";
import type { WebSocket } from "ws";
import type { Service } from "../service.ts";
import { Channel } from "./channel.ts";
import { type FromHolder, type Notice, packBatch, packReply, type Request } from "./messages.ts";

/** A follower that leaves this much unread is cut off, so that it cannot use up the holder's memory. */
const UNSENT_BYTES = 256 * MIB;
/** Well before that, large answers are shed as a stream sheds them, so that one greedy client does not cut off the rest. */
const CLOGGED_BYTES = 32 * MIB;
const LARGE_ANSWER = 64 * KIB;

type Result = { value?: unknown; texts?: string[] };

const isLarge = ({ texts = [] }: Result): boolean => texts.reduce((sum, { length }) => sum + length, 0) >= LARGE_ANSWER;

/** What stands in for a large answer: a feed's batch is counted as dropped, and a call is told to retry. */
function shed({ verb }: Request, { value }: Result): Result {
  if (verb === "next")
    return packBatch([{ dropped: (value as number[]).reduce((sum, count) => sum + (count || 1), 0) }]);
  return packReply(
    new BusError("unavailable", "this replica has too many large replies on their way: retry").toFailure(),
  );
}

/** One follower, as the holder sees it. Its requests start in the order in which they were made. */
export class FollowerSession {
  /** Resolves once the follower has promised to send no more calls, or has gone. */
  readonly quiet: Promise<void>;
  readonly #channel: Channel<FromHolder, Request>;
  readonly #cancellable = new Map<number, AbortController>();
  readonly #feeds = new Map<number, AsyncIterator<FeedItem<RawJson>[]>>();
  #caller!: Caller;
  #onQuiet!: () => void;

  constructor(
    private readonly socket: WebSocket,
    private readonly service: Service,
    private readonly events: Context["events"],
    private readonly onRelief: () => void,
  ) {
    this.#channel = new Channel(socket, (request, texts) => this.#receive(request, texts));
    this.quiet = new Promise((resolve) => {
      this.#onQuiet = resolve;
    });
    socket.once("close", () => {
      this.#onQuiet();
      for (const each of this.#cancellable.values()) each.abort();
    });
  }

  tell(notice: Notice): void {
    this.#channel.send(notice);
  }

  /** Closes once what the follower is owed has been written. */
  close(): void {
    this.#channel.flush();
    this.socket.close();
  }

  #receive(request: Request, [input = ""]: string[]): void {
    if (request.verb === "quiet") this.#onQuiet();
    else if (request.verb === "relieve") this.onRelief();
    else if (request.verb === "cancel") this.#end(request.id);
    else {
      const { id } = request;
      this.#run(request, input).then(
        (result) => {
          const isShed = this.socket.bufferedAmount >= CLOGGED_BYTES && isLarge(result);
          const { value, texts } = isShed ? shed(request, result) : result;
          this.#answer({ id, value }, texts);
        },
        (error) => this.#answer({ id, error: failureOf(error, this.events, "a forwarded call").error }),
      );
    }
  }

  #answer(answer: FromHolder, texts?: string[]): void {
    if (this.socket.bufferedAmount > UNSENT_BYTES) this.socket.terminate();
    else this.#channel.send(answer, texts);
  }

  async #run(request: Exclude<Request, { verb: "quiet" | "relieve" | "cancel" }>, input: string): Promise<Result> {
    const { service } = this;
    if ("caller" in request) this.#caller = request.caller as Caller;
    switch (request.verb) {
      case "call": {
        const parsed = parseKeepingRaw(input) as object;
        const signal = request.cancellable && this.#signalFor(request.id);
        const reply = await service.doors.call(this.#caller, request.action, parsed, signal);
        if (signal) this.#cancellable.delete(request.id);
        return packReply(reply);
      }
      case "listen":
        return this.#listen(request.id, parseKeepingRaw(input) as object);
      case "next": {
        const next = await this.#feeds.get(request.feed)?.next();
        return next && !next.done ? packBatch(next.value) : {};
      }
      case "authenticate":
        return { value: await service.authenticate(request.authorization) };
      case "owner":
        return { value: await service.ownerToken(request.token) };
      case "ready":
        return { value: await service.checkReady() };
    }
  }

  /** The follower cancels a feed however it ends, a refusal included. */
  async #listen(id: number, input: object): Promise<Result> {
    const signal = this.#signalFor(id);
    const feed = await this.service.doors.listen(this.#caller, input, signal);
    if (!signal.aborted) this.#feeds.set(id, feed[Symbol.asyncIterator]());
    return {};
  }

  #signalFor(id: number): AbortSignal {
    const controller = new AbortController();
    this.#cancellable.set(id, controller);
    return controller.signal;
  }

  #end(id: number): void {
    this.#cancellable.get(id)?.abort();
    this.#cancellable.delete(id);
    this.#feeds.delete(id);
  }
}

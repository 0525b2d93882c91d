import { once } from "node:events";
import { isIPv6 } from "node:net";
import type { Caller, Doors } from "@agentbus/core";
import { BusError, errorMessage, type FeedItem, type RawJson, type Reply, SECOND, stringify } from "@agentbus/protocol";
import type { ReplicaAddress } from "@agentbus/storage";
import { type ClientOptions, WebSocket } from "ws";
import type { Credential } from "../auth/credential.ts";
import type { OwnerToken } from "../auth/owner.ts";
import type { Service } from "../service.ts";
import { Channel } from "./channel.ts";
import {
  type Answer,
  type FromHolder,
  inputText,
  type Notice,
  type Request,
  unpackBatch,
  unpackReply,
} from "./messages.ts";
import { SHARED_KEY_TLS } from "./secret.ts";

const HANDSHAKE_MS = 2 * SECOND;
const GONE = new BusError("unavailable", "the replica that ran the hub has gone, and another is taking over: retry");

type Settle = (answer: Omit<Answer, "id">, texts: string[]) => void;

export class HolderUnreachable extends Error {}

/** The holder's service, as a follower reaches it. */
export class HolderLink implements Service {
  readonly closed: Promise<unknown>;
  readonly doors: Doors = {
    call: (caller, action, input, signal) => this.#call(caller, action, input, signal),
    listen: (caller, input, signal) => this.#listen(caller, input, signal),
  };
  readonly #channel: Channel<Request, FromHolder>;
  readonly #pending = new Map<number, Settle>();
  /** How to end each wait and feed that is open. */
  readonly #cancels = new Set<() => void>();
  #lastId = 0;
  #lastCaller: Caller | undefined;
  #onIdle: (() => void) | undefined;

  static async dial(
    { host, port }: ReplicaAddress,
    secret: Buffer,
    onNotice: (notice: Notice) => void,
  ): Promise<HolderLink> {
    const address = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
    const socket = new WebSocket(`wss://${address}`, {
      ...SHARED_KEY_TLS,
      pskCallback: () => ({ psk: secret, identity: "replica" }),
      checkServerIdentity: () => undefined,
      handshakeTimeout: HANDSHAKE_MS,
      perMessageDeflate: false,
      maxPayload: 0,
      // TLS hides the bytes from any proxy, so a mask would only cost both ends a pass over them.
      generateMask: (mask: Buffer) => void mask.fill(0),
    } as unknown as ClientOptions);
    const link = new HolderLink(socket, onNotice);
    await once(socket, "open").catch((error) => {
      throw new HolderUnreachable(
        `cannot reach the replica that holds the lease, at ${address} (${errorMessage(error)}): ` +
          "if it is running, check its replicas.host and replicas.port",
      );
    });
    return link;
  }

  private constructor(
    private readonly socket: WebSocket,
    onNotice: (notice: Notice) => void,
  ) {
    this.#channel = new Channel(socket, (message, texts) => {
      if (typeof message !== "string") return this.#settle(message, texts);
      onNotice(message);
      if (message === "leaving") this.#channel.send({ verb: "quiet" });
    });
    this.closed = new Promise((resolve) => socket.once("close", resolve)).then(() => {
      for (const id of [...this.#pending.keys()]) this.#settle({ id, ...GONE.toFailure() }, []);
    });
  }

  authenticate(authorization: string | undefined): Promise<Credential> {
    return this.#ask({ verb: "authenticate", id: ++this.#lastId, authorization });
  }

  ownerToken(token: string): Promise<OwnerToken> {
    return this.#ask({ verb: "owner", id: ++this.#lastId, token });
  }

  checkReady(): Promise<void> {
    return this.#ask({ verb: "ready", id: ++this.#lastId });
  }

  offerRelief(): void {
    if (this.socket.readyState === WebSocket.OPEN) this.#channel.send({ verb: "relieve" });
  }

  /** Ends the waits and feeds, and resolves once every call has its reply. */
  async drain(): Promise<void> {
    for (const cancel of this.#cancels) cancel();
    if (this.#pending.size === 0) return;
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve;
    });
  }

  /** Calls that are under way fail as `unavailable`. */
  close(): void {
    this.socket.terminate();
  }

  #send(request: Request & { id: number }, texts: string[], settle: Settle): void {
    if (this.socket.readyState === WebSocket.OPEN) {
      this.#pending.set(request.id, settle);
      this.#channel.send(request, texts);
    } else settle(GONE.toFailure(), []);
  }

  #settle(answer: Answer, texts: string[]): void {
    const settle = this.#pending.get(answer.id);
    this.#pending.delete(answer.id);
    settle?.(answer, texts);
    if (this.#pending.size === 0) this.#onIdle?.();
  }

  #ask<T>(
    request: Request & { id: number },
    given: string[] = [],
    read = (value: never, _: string[]): T => value,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#send(request, given, ({ value, error }, texts) =>
        error ? reject(BusError.from(error)) : resolve(read(value as never, texts)),
      );
    });
  }

  #ifNew(caller: Caller): Caller | undefined {
    const isNew = caller !== this.#lastCaller;
    this.#lastCaller = caller;
    return isNew ? caller : undefined;
  }

  /** Passes an abort on to the holder. The function that it gives stops that, and cancels first if told to. */
  #cancelOn(signal: AbortSignal, id: number): (cancelNow: boolean) => void {
    const cancel = (): void => {
      if (this.socket.readyState === WebSocket.OPEN) this.#channel.send({ verb: "cancel", id });
    };
    this.#cancels.add(cancel);
    if (signal.aborted) cancel();
    else signal.addEventListener("abort", cancel);
    return (cancelNow) => {
      this.#cancels.delete(cancel);
      signal.removeEventListener("abort", cancel);
      if (cancelNow) cancel();
    };
  }

  #call(caller: Caller, name: unknown, input: object, signal: AbortSignal | undefined): Promise<Reply> {
    const id = ++this.#lastId;
    // What a client gave as the action may be anything, and the core says what is wrong with it.
    const action = typeof name === "object" ? JSON.parse(stringify(name)) : name;
    const text = inputText(input);
    const reply = new Promise<Reply>((resolve) => {
      const request = { verb: "call", id, action, caller: this.#ifNew(caller), cancellable: signal && true } as const;
      this.#send(request, [text], ({ value, error }, texts) =>
        resolve(error ? { ok: false, error } : unpackReply(value as string[], texts)),
      );
    });
    if (!signal) return reply;
    const finish = this.#cancelOn(signal, id);
    return reply.finally(() => finish(false));
  }

  async #listen(caller: Caller, input: object, signal: AbortSignal): Promise<AsyncIterable<FeedItem<RawJson>[]>> {
    const feed = ++this.#lastId;
    const opened = this.#ask({ verb: "listen", id: feed, caller: this.#ifNew(caller) }, [inputText(input)]);
    const finish = this.#cancelOn(signal, feed);
    signal.addEventListener("abort", () => finish(false), { once: true });
    await opened.catch((error) => {
      finish(true);
      throw error;
    });
    const read = (counts: number[] | undefined, texts: string[]): FeedItem<RawJson>[] | undefined =>
      counts && unpackBatch(counts, texts);
    const next = (): Promise<FeedItem<RawJson>[] | undefined> =>
      this.#ask({ verb: "next", id: ++this.#lastId, feed }, [], read);
    return (async function* (): AsyncGenerator<FeedItem<RawJson>[]> {
      try {
        for (let batch = await next(); batch; batch = await next()) yield batch;
      } finally {
        finish(true);
      }
    })();
  }
}

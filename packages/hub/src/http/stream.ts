import { actionNamed, type Caller, failureOf } from "@agentbus/core";
import { BusError, type FeedItem, MIB, parseKeepingRaw, quote, type Reply, stringify } from "@agentbus/protocol";
import type { WebSocket } from "ws";
import type { Engine } from "../engine.ts";
import { type WireCall, wireBatch } from "./calls.ts";
import { textOf } from "./exchange.ts";
import type { Pacer } from "./pacer.ts";

// A connection is not read while it has this much under way, so a flood waits in its sender's memory, not the hub's.
const BUSY_CALLS = 4096;
const BUSY_BYTES = 16 * MIB;
const UNREAD_BYTES = MIB / 4;
/** Past this much unsent, a large reply is swapped for `unavailable`. Large replies only read, so a retry is safe. */
const UNSENT_BYTES = 64 * MIB;
/** Past this much on all connections, the same goes for each that has a large reply unsent. */
const ALL_UNSENT_BYTES = 128 * MIB;
const LARGE_REPLY = 64 * 1024;
const OPEN_WAITS = 20_000;
const CALL_CHARACTERS = 128;

/** What a hub's connections share. */
export interface Streams {
  readonly pacer: Pacer;
  unsentBytes: number;
}

/** An id is held for as long as its call waits, and repeated in every reply to it. */
function checkCallId(call: unknown): void {
  if (typeof call === "string" ? call.length <= CALL_CHARACTERS : typeof (call ?? 0) === "number") return;
  const remedy = `give a number, or a string of up to ${CALL_CHARACTERS} characters`;
  throw new BusError("invalid_request", `"call" is ${quote(call)}: ${remedy}`);
}

function asDropped(items: readonly FeedItem<unknown>[]): FeedItem<never> {
  return { dropped: items.reduce((sum, item) => sum + ("dropped" in item ? item.dropped : 1), 0) };
}

/**
 * One WebSocket. A frame is an array of actions, which start in order and run side by side; each reply carries its
 * action's `call`. Two more verbs exist only here: `listen` opens a live feed, and `cancel` ends a wait or a feed.
 */
export class StreamConnection {
  readonly #waits = new Map<unknown, AbortController>();
  /** Making a controller costs as much as a whole send, so one that was not used up serves the next wait. */
  #spareWait: AbortController | undefined;
  #outgoing = "";
  readonly #onWritten: (() => void)[] = [];
  #busyCalls = 0;
  #busyBytes = 0;
  /** The frames that wait for the pacer. */
  #unreadBytes = 0;

  constructor(
    private readonly engine: Engine,
    private readonly caller: Caller,
    private readonly socket: WebSocket,
    private readonly all: Streams,
  ) {
    socket.on("message", (data) => this.#arrive(data as Buffer));
    // ws closes the connection itself. Ending it here would lose the close code to a client that is still sending.
    socket.on("error", () => {});
    socket.on("close", () => {
      for (const wait of this.#waits.values()) wait.abort();
    });
  }

  #arrive(bytes: Buffer): void {
    const inLine = this.#unreadBytes > 0;
    this.#unreadBytes += bytes.length;
    this.all.pacer.admit(bytes.length, inLine, () => {
      this.#unreadBytes -= bytes.length;
      this.#receive(bytes);
    });
    if (this.#unreadBytes > 0) this.#adjustFlow();
  }

  #receive(bytes: Buffer): void {
    try {
      const text = textOf(bytes);
      const frame = parseKeepingRaw(text);
      const calls = wireBatch(Array.isArray(frame) ? frame : [frame], this.engine.config.limits);
      for (const { call } of calls) checkCallId(call);
      const bytesEach = Math.ceil(text.length / calls.length);
      for (const call of calls) this.#start(call, bytesEach);
    } catch (error) {
      this.#reply(undefined, failureOf(error, this.engine.events));
    }
    this.#adjustFlow();
  }

  #start({ action, call, input }: WireCall, bytes: number): void {
    if (action === "cancel") this.#waits.get(call)?.abort();
    else if (action === "listen" || actionNamed(action)?.waits) this.#startWait(action, call, input);
    else {
      this.#busyCalls++;
      this.#busyBytes += bytes;
      void this.engine.doors.call(this.caller, action, input).then((reply) => {
        this.#busyCalls--;
        this.#busyBytes -= bytes;
        this.#reply(call, reply);
      });
    }
  }

  #startWait(action: unknown, call: unknown, input: object): void {
    // Its frame waited for the pacer until after the connection had gone, and nothing would end it.
    if (this.socket.readyState === this.socket.CLOSED) return;
    if (this.#waits.size >= OPEN_WAITS) {
      const error = new BusError(
        "too_large",
        `this connection has its limit of ${OPEN_WAITS} open waits: open another`,
      );
      this.#reply(call, error.toFailure());
      return;
    }
    const wait = this.#spareWait ?? new AbortController();
    this.#spareWait = undefined;
    // One that reuses the id of an open wait cannot be cancelled by it, but still ends with the connection.
    const key = this.#waits.has(call) ? wait : call;
    this.#waits.set(key, wait);
    const replying =
      action === "listen"
        ? this.#feed(call, input, wait.signal).catch((error) => failureOf(error, this.engine.events))
        : this.engine.doors.call(this.caller, action, input, wait.signal);
    void replying.then((reply) => {
      this.#waits.delete(key);
      if (wait.signal.aborted) return;
      this.#spareWait = wait;
      this.#reply(call, reply);
    });
  }

  async #feed(call: unknown, input: object, signal: AbortSignal): Promise<Reply> {
    const ended = new AbortController();
    try {
      const feed = await this.engine.doors.listen(this.caller, input, AbortSignal.any([signal, ended.signal]));
      this.#reply(call, { ok: true });
      for await (const items of feed) {
        // One feed is held back below, but a connection may have thousands.
        this.#queue(stringify({ call, feed: this.#isClogged ? [asDropped(items)] : items }));
        // While the client is slow the core's buffer fills, and that counts what is lost.
        await this.#nextWrite();
      }
    } finally {
      ended.abort();
    }
    throw new BusError("unavailable", "the hub is stopping: listen again once it is back");
  }

  get #isClogged(): boolean {
    const unsent = this.socket.bufferedAmount + this.#outgoing.length;
    return unsent >= (this.all.unsentBytes < ALL_UNSENT_BYTES ? UNSENT_BYTES : LARGE_REPLY);
  }

  #reply(call: unknown, reply: Reply): void {
    const text = stringify({ call, ...reply });
    if (text.length < LARGE_REPLY || !this.#isClogged) this.#queue(text);
    else
      this.#reply(call, new BusError("unavailable", "this connection has too many unread replies: retry").toFailure());
  }

  #queue(text: string): void {
    if (this.#outgoing === "") process.nextTick(this.#flush);
    this.#outgoing += (this.#outgoing === "" ? "[" : ",") + text;
    this.all.unsentBytes += text.length + 1;
  }

  #nextWrite(): Promise<void> {
    return new Promise((resolve) => this.#onWritten.push(resolve));
  }

  readonly #flush = (): void => {
    const written = this.#onWritten.splice(0);
    const { length } = this.#outgoing;
    this.socket.send(`${this.#outgoing}]`, () => {
      this.all.unsentBytes -= length;
      for (const resolve of written) resolve();
      this.#adjustFlow();
    });
    this.#outgoing = "";
  };

  #adjustFlow(): void {
    const busy =
      this.#unreadBytes >= UNREAD_BYTES ||
      this.#busyCalls >= BUSY_CALLS ||
      this.#busyBytes + this.socket.bufferedAmount >= BUSY_BYTES;
    if (busy === this.socket.isPaused) return;
    if (busy) this.socket.pause();
    else this.socket.resume();
  }
}

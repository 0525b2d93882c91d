import { EventEmitter, once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { freePort } from "./free-port.ts";

export type Direction = "toServer" | "toClient";

export interface FaultProxyOptions {
  /** The port to listen on; a free one by default. */
  port?: number;
  /** Keep the bytes that pass, for `recorded()`. */
  record?: boolean;
}

const DIRECTIONS: Direction[] = ["toServer", "toClient"];

/** One direction of one connection. `null` in the queue is the sender's close, which travels like data. */
interface Flow {
  direction: Direction;
  from: Socket;
  to: Socket;
  queue: { chunk: Buffer | null; due: number }[];
  timer?: NodeJS.Timeout;
  silent: boolean;
  recording: Buffer[];
}

/**
 * A loopback TCP proxy that fails as networks do. As with real TCP, a connection that survives a fault
 * never loses or reorders bytes: they are held, and arrive after `heal()`.
 */
export class FaultProxy {
  private readonly server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => this.accept(client));
  private readonly events = new EventEmitter();
  private readonly flows = new Set<Flow>();
  private readonly blocked = new Set<Direction>();
  private readonly recordings: Record<Direction, Buffer[][]> = { toServer: [], toClient: [] };
  private refusing = false;
  private delayMs = 0;
  /** Connections accepted since the start. */
  accepted = 0;

  private constructor(
    readonly port: number,
    private readonly targetPort: number,
    private readonly record: boolean,
  ) {}

  static async start(targetPort: number, options: FaultProxyOptions = {}): Promise<FaultProxy> {
    const proxy = new FaultProxy(options.port ?? (await freePort()), targetPort, options.record ?? false);
    await once(proxy.server.listen(proxy.port, "127.0.0.1"), "listening");
    return proxy;
  }

  /** Connections that clients hold open now. */
  get connections(): number {
    return [...this.flows].filter((flow) => flow.direction === "toServer" && flow.from.readable).length;
  }

  /** Nothing passes, one way or both, on present and new connections. Neither end is told. */
  partition(direction?: Direction): void {
    for (const blocked of direction ? [direction] : DIRECTIONS) this.blocked.add(blocked);
  }

  /** Present connections go silent for good, as when a NAT forgets them. New ones work. */
  halfOpen(): void {
    for (const flow of this.flows) flow.silent = true;
  }

  /** Resets present connections and discards what they held. New ones work. */
  cut(): void {
    for (const flow of this.flows) {
      clearTimeout(flow.timer);
      flow.queue.length = 0;
      reset(flow.from);
    }
    this.flows.clear();
  }

  /** Resets present connections, and new ones until `heal()`. */
  refuse(): void {
    this.refusing = true;
    this.cut();
  }

  /** Adds this latency in each direction. */
  delay(milliseconds: number): void {
    this.delayMs = milliseconds;
  }

  /** Ends partitions, refusal and delay. Half-open connections stay silent. */
  heal(): void {
    this.blocked.clear();
    this.refusing = false;
    this.delayMs = 0;
    for (const flow of this.flows) {
      for (const entry of flow.queue) entry.due = 0;
      this.drain(flow);
    }
  }

  /** Resolves when bytes next reach the proxy in that direction, whether or not they may pass. */
  async nextData(direction: Direction): Promise<void> {
    await once(this.events, direction);
  }

  /** Resolves when a client next connects, even if it is refused. */
  async nextConnection(): Promise<void> {
    await once(this.server, "connection");
  }

  /** The bytes that have passed, one connection after another. */
  recorded(direction?: Direction): Buffer {
    if (!this.record) throw new Error("This proxy keeps no bytes. Start it with { record: true }.");
    return Buffer.concat((direction ? [direction] : DIRECTIONS).flatMap((each) => this.recordings[each].flat()));
  }

  async stop(): Promise<void> {
    this.refuse();
    await new Promise((resolve) => this.server.close(resolve));
  }

  private accept(client: Socket): void {
    client.on("error", () => {});
    if (this.refusing) {
      reset(client);
      return;
    }
    this.accepted++;
    const server = connect({ host: "127.0.0.1", port: this.targetPort, noDelay: true, allowHalfOpen: true });
    server.on("error", () => {});
    this.forward("toServer", client, server);
    this.forward("toClient", server, client);
  }

  private forward(direction: Direction, from: Socket, to: Socket): void {
    const flow: Flow = { direction, from, to, queue: [], silent: false, recording: [] };
    this.flows.add(flow);
    if (this.record) this.recordings[direction].push(flow.recording);
    const enqueue = (chunk: Buffer | null): void => {
      if (flow.silent) return;
      flow.queue.push({ chunk, due: performance.now() + this.delayMs });
      this.drain(flow);
    };
    from.on("data", (chunk: Buffer) => {
      enqueue(chunk);
      this.events.emit(direction);
    });
    from.on("end", () => enqueue(null));
    from.on("close", () => enqueue(null));
    to.on("drain", () => from.resume());
    to.on("close", () => from.resume());
  }

  private drain(flow: Flow): void {
    clearTimeout(flow.timer);
    if (flow.silent || this.blocked.has(flow.direction)) return;
    for (let next = flow.queue[0]; next; next = flow.queue[0]) {
      const wait = next.due - performance.now();
      if (wait > 0) {
        flow.timer = setTimeout(() => this.drain(flow), wait);
        return;
      }
      flow.queue.shift();
      if (next.chunk) this.pass(flow, next.chunk);
      else this.passClose(flow);
    }
  }

  private pass(flow: Flow, chunk: Buffer): void {
    if (!flow.to.writable) return;
    if (this.record) flow.recording.push(chunk);
    if (!flow.to.write(chunk)) flow.from.pause();
  }

  /** A sender that only finished writing may still read; one that is gone takes the connection with it. */
  private passClose(flow: Flow): void {
    if (!flow.from.destroyed) return void flow.to.end();
    flow.to.destroySoon();
    this.flows.delete(flow);
  }
}

function reset(socket: Socket): void {
  // A socket that is not connected yet, or is shutting down, cannot send a reset.
  if (socket.connecting || !socket.writable) socket.destroy();
  else socket.resetAndDestroy();
}

import { SECOND, Turns } from "@agentbus/protocol";
import { type Channel, type ChannelModel, type ConfirmChannel, connect, type Options } from "amqplib";
import { type BrokerUrl, serverOf } from "../broker/address.ts";
import { CALL_DEADLINE, withDeadline } from "../broker/health.ts";
import { gatherWrites } from "./gather-writes.ts";
import { ReadingChannel } from "./reading-channel.ts";
import { Watchdog } from "./watchdog.ts";

const READING_CHANNELS = 8;
const ADMIN_CHANNELS = 4;

export const NOT_FOUND = 404;
export const RESOURCE_LOCKED = 405;
export const PRECONDITION_FAILED = 406;
export const INTERNAL_ERROR = 541;

export const replyCode = (error: unknown): unknown => (error as { code?: unknown } | undefined)?.code;

interface SessionOptions {
  readonly node: BrokerUrl;
  readonly tls: object;
  readonly hubId: string;
  /** In seconds. */
  readonly heartbeat: number;
  warn(message: string): void;
}

/**
 * Two connections that live and end together. Publishing has its own, because a broker that is short of memory or disk
 * stops reading from publishers, and the acks that would relieve it must still get through.
 */
export class Session {
  /** Resolves with the reason once the session is over. */
  readonly ended: Promise<unknown>;
  /** Why the broker takes no publishes for now, if it does not. */
  blocked: string | undefined;
  readonly confirms = new Watchdog((error) => this.end(error));
  readonly #abort = new AbortController();
  readonly #connections: ChannelModel[] = [];
  readonly #reading: (Promise<ReadingChannel> | undefined)[] = [];
  readonly #admin = Array.from({ length: ADMIN_CHANNELS }, (_, index) => ({
    name: String(index),
    watchdog: new Watchdog((error) => this.end(error)),
    channel: undefined as Channel | undefined,
  }));
  readonly #adminTurns = new Turns();
  #adminCalls = 0;
  #reader!: ChannelModel;
  #publisher!: ConfirmChannel;

  constructor(private readonly options: SessionOptions) {
    const { signal } = this.#abort;
    this.ended = new Promise((resolve) => signal.addEventListener("abort", () => resolve(signal.reason)));
  }

  /** Why the session is over, if it is. */
  get failure(): unknown {
    return this.#abort.signal.reason;
  }

  async open(): Promise<void> {
    const [reader, publisher] = await Promise.all([this.#connect("reading"), this.#connect("publishing")]);
    this.#reader = reader;
    publisher.on("blocked", (reason) => {
      this.blocked = `it takes no messages: ${reason}`;
      this.options.warn(`RabbitMQ takes no messages: ${reason}`);
      this.confirms.rejectAll(new Error(this.blocked));
    });
    publisher.on("unblocked", () => {
      this.blocked = undefined;
    });
    this.#publisher = await publisher.createConfirmChannel();
    this.#publisher.on("error", (error) => this.end(error));
  }

  publish(
    exchange: string,
    key: string,
    content: Buffer,
    options: Options.Publish,
    onConfirm: (error: unknown) => void,
  ): void {
    this.#publisher.publish(exchange, key, content, options, onConfirm);
  }

  /** Runs a request on a channel that nothing else is using, since one that the broker refuses closes its channel. */
  admin<T>(request: (channel: Channel) => Promise<T>): Promise<T> {
    const slot = this.#admin[this.#adminCalls++ % ADMIN_CHANNELS];
    if (!slot) throw new RangeError("no admin channel");
    return this.#adminTurns.take(slot.name, async () => {
      slot.channel ??= (await this.openChannel()).on("close", () => {
        slot.channel = undefined;
      });
      return slot.watchdog.watch(request(slot.channel));
    });
  }

  /** One of a fixed number of channels, the same for the same `number` until it closes. */
  readingChannel(number: number): Promise<ReadingChannel> {
    const index = number % READING_CHANNELS;
    const forget = (): void => {
      this.#reading[index] = undefined;
    };
    this.#reading[index] ??= this.openChannel().then(
      (channel) => new ReadingChannel(channel.on("close", forget), (error) => this.end(error)),
      (error) => {
        forget();
        throw error;
      },
    );
    return this.#reading[index];
  }

  async openChannel(): Promise<Channel> {
    const channel = await withDeadline(this.#reader.createChannel(), CALL_DEADLINE);
    // The request that failed rejects with the same error.
    return channel.on("error", () => {});
  }

  /** Drops the sockets, which fails every call that is under way. */
  end(reason: unknown): void {
    this.#abort.abort(reason);
  }

  async close(): Promise<void> {
    const closed = Promise.allSettled(this.#connections.map((connection) => connection.close()));
    await withDeadline(closed, 2 * SECOND).catch(() => {});
    this.end(new Error("the log is closed"));
  }

  async #connect(purpose: string): Promise<ChannelModel> {
    const { node, tls, hubId, heartbeat } = this.options;
    const query = Object.fromEntries(node.url.searchParams);
    // amqplib would decode the credentials of a URL as Latin-1.
    const target = {
      ...query,
      heartbeat,
      protocol: node.url.protocol.slice(0, -1),
      hostname: serverOf(node.url, 0).host,
      port: Number(node.url.port),
      vhost: node.url.pathname.slice(1),
      username: node.username,
      password: node.password,
    };
    const socket = {
      ...tls,
      noDelay: true,
      signal: this.#abort.signal,
      clientProperties: { connection_name: `agentbus ${hubId} ${purpose}` },
    };
    const connection = await connect(target, socket);
    gatherWrites(connection);
    this.#connections.push(connection);
    connection.on("error", (error) => this.end(error));
    connection.on("close", (error) => error && this.end(error));
    return connection;
  }
}

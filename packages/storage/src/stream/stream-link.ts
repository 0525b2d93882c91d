import { SECOND } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import { BrokerHealth, CALL_DEADLINE, withDeadline } from "../broker/health.ts";
import { BusLogUnavailable } from "../bus-log.ts";
import { type StreamBroker, type StreamConnection, StreamFull } from "./connection.ts";

const FIRST_RETRY = 50;
const LONGEST_RETRY = SECOND;
const CONNECT_DEADLINE = 10 * SECOND;

/** Keeps one connection to the broker, and replaces it after any failure. */
export class StreamLink {
  readonly #health: BrokerHealth;
  #connection: StreamConnection | undefined;
  #latest!: StreamConnection;
  #retry: NodeJS.Timeout | undefined;
  #connecting: Promise<unknown> | undefined;
  #closed = false;

  /** `resume` runs on each new connection, and the outage lasts until it has finished. */
  constructor(
    private readonly broker: StreamBroker,
    { warn }: BrokerContext,
    private readonly resume: (connection: StreamConnection) => Promise<void>,
  ) {
    const { name, secrets } = broker;
    this.#health = new BrokerHealth({ broker: name, secrets, warn, onDown: () => this.#reconnect(FIRST_RETRY) });
  }

  get outage(): string | undefined {
    return this.#health.outage;
  }

  /** For what it knows of the broker. It may be lost. */
  get latest(): StreamConnection {
    return this.#latest;
  }

  async connect(): Promise<void> {
    const connecting = this.broker.connect();
    try {
      const connection = await this.#health.attempt(() => connecting, CONNECT_DEADLINE);
      this.#connection = this.#latest = connection;
      void connection.lost.then((reason) => this.#fail(connection, reason));
      await this.resume(connection);
      if (this.#connection !== connection) throw this.#unavailable();
      this.#health.up();
    } catch (error) {
      this.#connection = undefined;
      connecting.then((connection) => connection.close()).catch(() => {});
      throw error;
    }
  }

  #reconnect(delay: number): void {
    if (this.#closed) return;
    this.#retry = setTimeout(() => {
      this.#connecting = this.connect().catch((error) => {
        this.#health.down(error);
        this.#reconnect(Math.min(delay * 2, LONGEST_RETRY));
      });
    }, delay);
  }

  /** A late failure of a replaced connection says nothing about the broker. */
  #fail(connection: StreamConnection, reason: unknown): BusLogUnavailable {
    if (connection !== this.#connection) return this.#health.unavailable(reason);
    this.#connection = undefined;
    connection.close().catch(() => {});
    return this.#health.down(reason);
  }

  #unavailable(): BusLogUnavailable {
    return this.outage ? new BusLogUnavailable(this.outage) : this.#health.unavailable("the connection is closed");
  }

  /** Throws during an outage. */
  checkAvailable(): void {
    if (this.outage || !this.#connection) throw this.#unavailable();
  }

  /** Runs one exchange against a deadline. It works during `resume` too. */
  async call<T>(work: (connection: StreamConnection) => Promise<T>): Promise<T> {
    const connection = this.#connection;
    if (!connection) throw this.#unavailable();
    try {
      return await withDeadline(work(connection), CALL_DEADLINE);
    } catch (error) {
      throw error instanceof StreamFull ? this.#health.unavailable(error) : this.#fail(connection, error);
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#retry);
    await this.#connecting;
    const connection = this.#connection;
    this.#connection = undefined;
    await connection?.close();
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { BusError, SECOND } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import { type BrokerUrl, parseBrokerUrl, splitUrls } from "../broker/address.ts";
import { BrokerHealth, CALL_DEADLINE, OPEN_DEADLINE, withDeadline } from "../broker/health.ts";
import { BrokerRefused } from "../broker/start-checks.ts";
import { BusLogUnavailable } from "../bus-log.ts";
import { BROKERS } from "../resolver.ts";
import { readTlsFiles } from "../tls-settings.ts";
import { heartbeatOf } from "./heartbeat.ts";
import { INTERNAL_ERROR, RESOURCE_LOCKED, replyCode, Session } from "./session.ts";
import { Topology } from "./topology.ts";

const RETRY_DELAY = SECOND / 4;
const MAX_RETRY_DELAY = 2 * SECOND;

class LockHeld extends Error {}

/** Keeps one session with the broker, and replaces it when it ends. */
export class Connector {
  /** The kind and address, for messages. */
  readonly broker: string;
  readonly nodes: [BrokerUrl, ...BrokerUrl[]];
  readonly topology: Topology;
  readonly #health: BrokerHealth;
  readonly #tls: object;
  readonly #closing = new AbortController();
  #ready: Session | undefined;
  #newest: Session | undefined;
  #keeping: Promise<void> | undefined;

  /** `restore` brings a new session's queues into order before anything else may use it. */
  constructor(
    private readonly context: BrokerContext,
    private readonly restore: (session: Session) => Promise<void>,
  ) {
    const { url = "", tls } = context.settings.rabbitmq;
    const parse = (text = ""): BrokerUrl => parseBrokerUrl(text, BROKERS.rabbitmq.variable, ["amqp", "amqps"]);
    const [first, ...others] = splitUrls(url);
    this.nodes = [parse(first), ...others.map(parse)];
    if (tls && this.nodes.some((node) => node.url.protocol === "amqp:")) {
      throw new Error("rabbitmq.tls is set, but amqp:// is not encrypted: start AGENT_BUS_RABBITMQ_URL with amqps://");
    }
    this.#tls = readTlsFiles(tls);
    this.broker = `RabbitMQ at ${this.nodes.map(({ address }) => address).join(", ")}`;
    const secrets = this.nodes.flatMap((node) => node.secrets);
    this.#health = new BrokerHealth({ broker: this.broker, secrets, warn: context.warn });
    this.topology = new Topology(context, this.broker);
  }

  get outage(): string | undefined {
    const trouble = this.#ready?.failure ?? this.#ready?.blocked;
    return this.#health.outage ?? (trouble ? this.#health.unavailable(trouble).message : undefined);
  }

  /** Throws during an outage. */
  get session(): Session {
    if (this.#ready && !this.#ready.failure) return this.#ready;
    throw new BusLogUnavailable(this.outage ?? `${this.broker} is not connected`);
  }

  /** The error to give a caller for one that a call to the broker met. */
  explain(error: unknown): Error {
    if (error instanceof BusError) return error;
    return this.#health.unavailable(this.#ready?.failure ?? error);
  }

  async start(): Promise<void> {
    const deadline = performance.now() + OPEN_DEADLINE;
    while (!this.#ready) {
      try {
        this.#ready = await this.#connectToAny();
      } catch (error) {
        if (error instanceof BrokerRefused) throw error;
        // A hub whose machine died keeps the lock until the broker misses its heartbeats.
        const mayPass = error instanceof LockHeld || replyCode(error) === INTERNAL_ERROR;
        if (!mayPass || performance.now() > deadline) throw this.#health.unavailable(error);
        await sleep(RETRY_DELAY);
      }
    }
    this.#health.up();
    this.#keeping = this.#keepConnected(this.#ready);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#newest?.close();
    await this.#keeping;
  }

  async #keepConnected(first: Session): Promise<void> {
    const { signal } = this.#closing;
    let failure = await first.ended;
    for (let delay = RETRY_DELAY; !signal.aborted; delay = Math.min(2 * delay, MAX_RETRY_DELAY)) {
      this.#health.down(failure);
      try {
        await sleep(delay, undefined, { signal });
        this.#ready = await this.#connectToAny();
        this.#health.up();
        delay = RETRY_DELAY / 2;
        failure = await this.#ready.ended;
      } catch (error) {
        failure = error;
      }
    }
  }

  async #connectToAny(): Promise<Session> {
    let failure: unknown;
    for (const node of this.nodes) {
      this.#closing.signal.throwIfAborted();
      const { hubId, fence, warn } = this.context;
      const session = new Session({ node, tls: this.#tls, hubId, heartbeat: heartbeatOf(node, fence), warn });
      this.#newest = session;
      try {
        await withDeadline(session.open(), Math.min(CALL_DEADLINE, OPEN_DEADLINE / this.nodes.length));
        await this.topology.claim(session);
        // A former holder that finds the lock free must not keep it from its successor.
        await this.context.fence?.confirm();
        await this.restore(session);
        return session;
      } catch (error) {
        failure = session.failure ?? error;
        session.end(error);
        if (error instanceof BrokerRefused) throw error;
        if (replyCode(error) === RESOURCE_LOCKED) throw new LockHeld("another connection holds this hub's lock queue");
      }
    }
    throw failure;
  }
}

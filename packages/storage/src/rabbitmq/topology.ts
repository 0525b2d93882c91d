import { hash } from "node:crypto";
import { errorMessage } from "@agentbus/protocol";
import type { Replies } from "amqplib";
import type { BrokerContext } from "../backend.ts";
import { brokerName } from "../broker/names.ts";
import { checkInstallation, refuseDataLoss } from "../broker/start-checks.ts";
import { deadMailbox, type Mailbox } from "../mailbox.ts";
import { NOT_FOUND, PRECONDITION_FAILED, replyCode, type Session } from "./session.ts";
import type { QueueType } from "./settings.ts";

const QUEUE_WORDS = { direct: "inbox", topic: "topic", outbox: "outbox", dead: "dlq" } as const;

/** Never reached. With no limit at all (-1), a quorum queue puts a returned message at its back. */
const DELIVERY_LIMIT = 2 ** 31 - 1;

/** Short, because a publish carries one per recipient. */
export function routingKey({ key }: Mailbox): string {
  return hash("sha256", key, "base64url").slice(0, 16);
}

/** The names of a hub's exchanges and queues, and their declarations. */
export class Topology {
  readonly #accepted = new Set<string>();
  #hasNewQueues = false;

  constructor(
    private readonly context: BrokerContext,
    private readonly broker: string,
  ) {}

  exchange(tenant: string): string {
    return this.#name("exchange", tenant);
  }

  queue({ tenant, kind, name }: Mailbox): string {
    return kind === "dead" ? this.#name(QUEUE_WORDS.dead, tenant) : this.#name(QUEUE_WORDS[kind], tenant, name);
  }

  stream(tenant: string, segment: string): string {
    return this.#name("journal", tenant, segment);
  }

  /**
   * Checks the installation, and takes the hub's lock: an exclusive queue, which the broker frees only once the last
   * holder's connection is gone, and with it every delivery that it held.
   */
  async claim(session: Session): Promise<void> {
    // The id is kept as an exchange's alternate: that is set once, compared by the broker, and beyond any expiry.
    const marker = this.#name("installation");
    const alternateExchange = `${marker}.${this.context.installation}`;
    try {
      await session.admin((channel) => channel.assertExchange(marker, "direct", { internal: true, alternateExchange }));
    } catch (error) {
      if (replyCode(error) !== PRECONDITION_FAILED) throw error;
      const recorded = /current is .*installation\.(\w+)/.exec(errorMessage(error))?.[1] ?? "unknown";
      checkInstallation(this.context, this.broker, recorded, `the exchanges and queues ${this.#name()}.*`);
    }
    const lock = { exclusive: true, durable: false, arguments: { "x-queue-type": "classic" } };
    await session.admin((channel) => channel.assertQueue(this.#name("lock"), lock));
  }

  async declareExchange(session: Session, tenant: string): Promise<void> {
    await session.admin((channel) => channel.assertExchange(this.exchange(tenant), "direct"));
  }

  async declareQueue(session: Session, target: Mailbox, type: QueueType): Promise<Replies.AssertQueue> {
    // These outrank a policy's, so that what a policy expires or pushes out of a mailbox becomes a dead letter.
    const deadLettering = {
      "x-dead-letter-exchange": this.exchange(target.tenant),
      "x-dead-letter-routing-key": routingKey(deadMailbox(target.tenant)),
    };
    const counts = await this.#declare(session, target.tenant, this.queue(target), routingKey(target), {
      "x-queue-type": type,
      ...(type === "quorum" && { "x-delivery-limit": DELIVERY_LIMIT }),
      ...(target.kind !== "dead" && deadLettering),
    });
    this.#hasNewQueues ||= type === "quorum";
    return counts;
  }

  /**
   * RabbitMQ keeps the name of its newest quorum queue in a write cache for up to a second. Killed within that time, it
   * starts the queue afresh, without the messages that it confirmed. Creating one more queue makes it write the cache.
   */
  async secureNewQueues(session: Session): Promise<void> {
    if (!this.#hasNewQueues) return;
    this.#hasNewQueues = false;
    const scratch = this.#name("scratch");
    try {
      await session.admin((channel) => channel.assertQueue(scratch, { arguments: { "x-queue-type": "quorum" } }));
      await session.admin((channel) => channel.deleteQueue(scratch));
    } catch (error) {
      this.#hasNewQueues = true;
      throw error;
    }
  }

  /** The stream's routing key is `segment`. */
  async declareStream(session: Session, tenant: string, segment: string): Promise<void> {
    await this.#declare(session, tenant, this.stream(tenant, segment), segment, { "x-queue-type": "stream" });
  }

  /** The queue's counts, unless it is missing. */
  async inspect(session: Session, queue: string): Promise<Replies.AssertQueue | undefined> {
    try {
      return await session.admin((channel) => channel.checkQueue(queue));
    } catch (error) {
      if (replyCode(error) === NOT_FOUND) return undefined;
      throw error;
    }
  }

  async #declare(
    session: Session,
    tenant: string,
    queue: string,
    key: string,
    args: object,
  ): Promise<Replies.AssertQueue> {
    const counts = await session
      .admin((channel) => channel.assertQueue(queue, { arguments: args }))
      .catch((error) => {
        this.#acceptOtherArguments(queue, error);
        return session.admin((channel) => channel.checkQueue(queue));
      });
    await session.admin((channel) => channel.bindQueue(queue, this.exchange(tenant), key));
    return counts;
  }

  /** The broker names only the first argument that differs, and any other could lie behind it, so each is refused. */
  #acceptOtherArguments(queue: string, error: unknown): void {
    const name = /inequivalent arg '([\w-]+)'/.exec(errorMessage(error))?.[1];
    if (!name) throw error;
    if (this.#accepted.has(name)) return;
    const problem = `the queue ${queue} was declared by another program, with a different ${name}`;
    refuseDataLoss(this.context, this.broker, [{ name, problem, remedy: "empty and delete that queue" }]);
    this.#accepted.add(name);
  }

  #name(...parts: string[]): string {
    return brokerName([this.context.hubId, "bus", ...parts]);
  }
}

import type { Channel, ConsumeMessage, GetMessage, Message } from "amqplib";
import { Watchdog } from "./watchdog.ts";

const withTag = (deliveryTag: number): Message => ({ fields: { deliveryTag } }) as Message;

/** A channel that many mailboxes read through. A delivery can be settled only here, and returns when this closes. */
export class ReadingChannel {
  /** Called when the channel has closed. */
  readonly onClose = new Set<() => void>();
  readonly #watchdog: Watchdog;
  /** In the order of delivery. */
  readonly #unsettled = new Set<number>();
  #toAck = new Set<number>();
  #flushed: Promise<void> | undefined;

  constructor(
    private readonly channel: Channel,
    onStall: (error: Error) => void,
  ) {
    this.#watchdog = new Watchdog(onStall);
    channel.on("close", () => {
      for (const listener of this.onClose) listener();
    });
  }

  /** `onMessage` is given `null` if the broker ends the consumer, as when its queue is deleted. */
  async consume(queue: string, prefetch: number, onMessage: (message: ConsumeMessage | null) => void): Promise<string> {
    // A prefetch applies to the next consumer, so nothing may come between the two.
    const [, { consumerTag }] = await this.#watchdog.watch(
      Promise.all([
        this.channel.prefetch(prefetch),
        this.channel.consume(queue, (message) => {
          if (message) this.#unsettled.add(message.fields.deliveryTag);
          onMessage(message);
        }),
      ]),
    );
    return consumerTag;
  }

  async cancel(consumerTag: string): Promise<void> {
    await this.#watchdog.watch(this.channel.cancel(consumerTag));
  }

  async get(queue: string): Promise<GetMessage | undefined> {
    const message = await this.#watchdog.watch(this.channel.get(queue));
    if (!message) return undefined;
    this.#unsettled.add(message.fields.deliveryTag);
    return message;
  }

  /** Resolves once the broker has taken the acks. Those of one turn of the event loop go together. */
  ack(tags: readonly number[]): Promise<void> {
    for (const tag of tags) this.#toAck.add(tag);
    this.#flushed ??= new Promise(setImmediate).then(() => this.#flush());
    return this.#flushed;
  }

  /** Puts deliveries back at the front of their queue. */
  giveBack(tags: readonly number[]): void {
    for (const tag of tags) {
      this.#unsettled.delete(tag);
      this.channel.nack(withTag(tag), false, true);
    }
  }

  /** An ack or nack has no reply, but a channel works in order, so the reply to any later request stands for one. */
  async roundTrip(): Promise<void> {
    await this.#watchdog.watch(this.channel.prefetch(1));
  }

  #flush(): Promise<void> {
    const tags = this.#toAck;
    this.#toAck = new Set();
    this.#flushed = undefined;
    // A cumulative ack covers every mailbox on the channel, so it may reach only up to the first delivery that stays.
    let covered = 0;
    for (const tag of this.#unsettled) {
      if (!tags.delete(tag)) break;
      this.#unsettled.delete(tag);
      covered = tag;
    }
    if (covered > 0) this.channel.ack(withTag(covered), true);
    for (const tag of tags) {
      this.#unsettled.delete(tag);
      this.channel.ack(withTag(tag));
    }
    return this.roundTrip();
  }
}

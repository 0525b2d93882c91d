import { MIB, SECOND } from "@agentbus/protocol";
import type { Message } from "amqplib";
import type { Credit, QueueHead } from "./queue-head.ts";
import type { ReadingChannel } from "./reading-channel.ts";

/** A prefetch counts messages, so it is chosen from their size to come to about this. */
const PREFETCH_BYTES = 8 * MIB;
const PREFETCH = { least: 4, unknownSize: 32, most: 1024 };

/** How long a message that should be in the queue may fail to come before the queue is asked outright. */
export const PATIENCE = SECOND;

interface Consumer extends Credit {
  readonly prefetch: number;
  tag?: string;
}

interface ReaderEvents {
  openChannel(): Promise<ReadingChannel>;
  now(): number;
  /** The head has gained messages or lost them all. */
  changed(): void;
  queueDeleted(): void;
}

/** Feeds a head from its queue. The consumer stays after a read, so that later appends arrive unasked. */
export class QueueReader {
  /** Rises whenever the head is cleared, which voids whatever was counted in it. */
  generation = 0;
  #channel: ReadingChannel | undefined;
  #consumer: Consumer | undefined;
  #largest = 0;
  #wake: (() => void) | undefined;

  constructor(
    private readonly queue: string,
    private readonly head: QueueHead,
    private readonly events: ReaderEvents,
  ) {}

  get isConsuming(): boolean {
    return this.#consumer !== undefined;
  }

  /** Whether the broker would send a further message if it had one. */
  get hasCredit(): boolean {
    return this.#consumer !== undefined && this.#consumer.used < this.#consumer.prefetch;
  }

  noteSize(bytes: number): void {
    this.#largest = Math.max(this.#largest, bytes, 1);
  }

  /** A consumer's prefetch is fixed, so reading further takes a new one. The old one's deliveries stay held. */
  async consume(): Promise<void> {
    await this.stopConsuming();
    const channel = await this.#open();
    const fitting = this.#largest === 0 ? PREFETCH.unknownSize : Math.floor(PREFETCH_BYTES / this.#largest);
    const consumer: Consumer = { prefetch: Math.min(Math.max(fitting, PREFETCH.least), PREFETCH.most), used: 0 };
    this.#largest = 0;
    this.#consumer = consumer;
    consumer.tag = await channel.consume(this.queue, consumer.prefetch, (message) =>
      message ? this.#arrive(message, consumer) : this.#queueDeleted(channel),
    );
  }

  /** Resolves when the head has changed, or with false after `ms`. */
  nextChange(ms: number): Promise<boolean> {
    return new Promise((resolve) => {
      // After a pause of this process timers run before sockets are read, so a waiting delivery gets one turn.
      const timer = setTimeout(() => setImmediate(resolve, false), ms);
      this.#wake = () => {
        this.#wake = undefined;
        clearTimeout(timer);
        resolve(true);
      };
    });
  }

  /** Asks for one more message. Unlike a quorum queue's count, which is 0 during an election, a no is certain. */
  async fetchOne(): Promise<boolean> {
    await this.stopConsuming();
    const message = await (await this.#open()).get(this.queue);
    if (message) this.#arrive(message, { used: 0 });
    return message !== undefined;
  }

  async ack(tags: readonly number[]): Promise<void> {
    if (tags.length > 0) await this.#channel?.ack(tags);
  }

  giveBack(tags: readonly number[]): void {
    this.#channel?.giveBack(tags);
  }

  /** Stops consuming, and puts everything that is held back into the queue. */
  async release(): Promise<void> {
    await this.stopConsuming();
    const channel = this.#channel;
    if (!channel) return;
    channel.giveBack(this.#detach());
    await channel.roundTrip();
  }

  async #open(): Promise<ReadingChannel> {
    this.#channel ??= await this.events.openChannel();
    this.#channel.onClose.add(this.#detach);
    return this.#channel;
  }

  async stopConsuming(): Promise<void> {
    if (this.#consumer?.tag) await this.#channel?.cancel(this.#consumer.tag);
    this.#consumer = undefined;
  }

  #arrive(message: Message, credit: Credit): void {
    this.noteSize(message.content.length);
    this.head.add(message, credit, this.events.now());
    this.events.changed();
    this.#wake?.();
  }

  #queueDeleted(channel: ReadingChannel): void {
    // Settled at once: later, the tags could be taken for messages of a new queue of the same name.
    channel.giveBack(this.#detach());
    this.head.returned = 0;
    this.events.queueDeleted();
  }

  readonly #detach = (): number[] => {
    this.#channel?.onClose.delete(this.#detach);
    this.#channel = this.#consumer = undefined;
    this.generation++;
    const tags = this.head.clear();
    this.events.changed();
    this.#wake?.();
    return tags;
  };
}

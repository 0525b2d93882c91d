import { BusError, MIB } from "@agentbus/protocol";
import type { LogRecord } from "../bus-log.ts";
import { encodeRecord } from "../record-codec.ts";
import type { JournalSegment } from "./journal-segment.ts";
import type { MailboxQueue } from "./mailbox-queue.ts";
import type { Session } from "./session.ts";

/** Each queue stores the message whole, so past this many recipients only the journal's copy lists them. */
const MAX_LISTED = 32;
/** amqplib encodes headers within 64 KiB, and each queue stores all of a publish's routing keys. */
const MAX_ROUTING_KEYS = 1000;

/** What a slow broker is allowed a second for. A message counts once for each queue that stores it. */
const BYTES_A_SECOND = 8 * MIB;
const MESSAGE_OVERHEAD = 4096;

/** A record as it goes to the broker. */
export interface Outgoing {
  readonly record: LogRecord;
  readonly content: Buffer;
}

export function encodeOutgoing(record: LogRecord, maxBytes: number): Outgoing {
  const content = Buffer.from(encodeRecord(record));
  if (content.length <= maxBytes) return { record, content };
  throw new BusError(
    "too_large",
    `the message and its list of recipients take ${content.length} bytes, and RabbitMQ takes ${maxBytes}: ` +
      "send less, or raise max_message_size at the broker and under rabbitmq in the hub's config",
  );
}

/** The publishes of one append. */
export class Publication {
  #unconfirmed = 0;
  #load = 0;
  #failure: unknown;
  #onLastConfirm: (() => void) | undefined;

  constructor(private readonly session: Session) {}

  /** One publish reaches the journal by its routing key, and the mailboxes by its `BCC` keys. */
  add({ record, content }: Outgoing, serial: string, segment: JournalSegment, queues: readonly MailboxQueue[]): void {
    segment.publishing(record.time);
    if (queues.length <= MAX_LISTED) {
      this.#publish(segment, true, queues, content, serial);
      return;
    }
    this.#publish(segment, true, [], content, serial);
    const unlisted = Buffer.from(encodeRecord({ ...record, mailboxes: [], settled: [] }));
    for (let start = 0; start < queues.length; start += MAX_ROUTING_KEYS) {
      this.#publish(segment, false, queues.slice(start, start + MAX_ROUTING_KEYS), unlisted, serial);
    }
  }

  /** Resolves once the broker has confirmed them all. */
  async confirmed(): Promise<void> {
    const answered = new Promise<void>((resolve) => {
      this.#onLastConfirm = resolve;
    });
    if (this.#unconfirmed > 0) await this.session.confirms.watch(answered, Math.floor(this.#load / BYTES_A_SECOND));
    if (this.#failure)
      throw this.session.failure ?? new Error("a queue refused a message: it may be at a length limit");
  }

  #publish(
    segment: JournalSegment,
    toJournal: boolean,
    queues: readonly MailboxQueue[],
    content: Buffer,
    messageId: string,
  ): void {
    const keys = queues.map(({ routingKey }) => routingKey);
    const key = toJournal ? segment.id : (keys.pop() ?? "");
    const options = { messageId, persistent: true, BCC: keys.length > 0 ? keys : undefined };
    const bytes = content.length;
    this.session.publish(segment.exchange, key, content, options, (error) => {
      for (const queue of queues) queue.published(!error);
      if (error) this.#failure = error;
      else if (toJournal) segment.confirmed(messageId, bytes);
      if (--this.#unconfirmed === 0) this.#onLastConfirm?.();
    });
    for (const queue of queues) queue.publishing(messageId, bytes);
    this.#unconfirmed++;
    this.#load += (bytes + MESSAGE_OVERHEAD) * (queues.length + 1);
  }
}

import { BusError, MIB } from "@agentbus/protocol";
import { type Batch, encodeBatch, splitBatch } from "../broker/batch.ts";
import type { LogRecord } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";
import { mayExceed } from "../record-codec.ts";
import type { JournalSegment } from "./journal-segment.ts";
import type { MailboxQueue } from "./mailbox-queue.ts";
import type { NextSerial } from "./sequence.ts";
import type { Session } from "./session.ts";

/** Each queue stores the message whole, so past this many recipients only the journal's copy lists them. */
const MAX_LISTED = 32;
/** amqplib encodes headers within 64 KiB, and each queue stores all of a publish's routing keys. */
const MAX_ROUTING_KEYS = 1000;

/** What a slow broker is allowed a second for. A message counts once for each queue that stores it. */
const BYTES_A_SECOND = 8 * MIB;
const MESSAGE_OVERHEAD = 4096;

export function checkSize(record: LogRecord, maxBytes: number): void {
  const bytes = mayExceed(record, maxBytes) ? encodeBatch([record]).length : 0;
  if (bytes <= maxBytes) return;
  throw new BusError(
    "too_large",
    `the message and its list of recipients take ${bytes} bytes, and RabbitMQ takes ${maxBytes}: ` +
      "send less, or raise max_message_size at the broker and under rabbitmq in the hub's config",
  );
}

/** The publishes of one append. */
export class Publication {
  #unconfirmed = 0;
  #load = 0;
  #failure: unknown;
  #onLastConfirm: (() => void) | undefined;

  constructor(
    private readonly session: Session,
    private readonly nextSerial: NextSerial,
    private readonly queueOf: (mailbox: Mailbox) => MailboxQueue,
  ) {}

  /**
   * The journal takes the batch as one message, and the mailboxes take a message for each record. The journal's goes
   * first: after a crash the core looks there for what may have been delivered. A lone record needs just one publish.
   */
  add({ records, time }: Batch, segment: JournalSegment): void {
    const { exchange } = segment;
    const content = encodeBatch(records);
    const { mailboxes } = records[0] as LogRecord;
    segment.publishing(time);
    if (records.length === 1 && mailboxes.length <= MAX_LISTED) {
      this.#publish(exchange, mailboxes.map(this.queueOf), content, this.nextSerial(), segment);
      return;
    }
    this.#publish(exchange, [], content, this.nextSerial(), segment);
    splitBatch(content).forEach((listed, index) => {
      const record = records[index] as LogRecord;
      const [queues, serial] = [record.mailboxes.map(this.queueOf), this.nextSerial()];
      const own = queues.length <= MAX_LISTED ? listed : encodeBatch([{ ...record, mailboxes: [], settled: [] }]);
      for (let start = 0; start < queues.length; start += MAX_ROUTING_KEYS) {
        this.#publish(exchange, queues.slice(start, start + MAX_ROUTING_KEYS), own, serial);
      }
    });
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

  /** One publish reaches one queue by its routing key, and the others by its `BCC` keys. */
  #publish(
    exchange: string,
    queues: readonly MailboxQueue[],
    content: Buffer,
    messageId: string,
    journal?: JournalSegment,
  ): void {
    const keys = queues.map(({ routingKey }) => routingKey);
    const key = journal?.id ?? keys.pop() ?? "";
    const options = { messageId, persistent: true, BCC: keys.length > 0 ? keys : undefined };
    const bytes = content.length;
    this.session.publish(exchange, key, content, options, (error) => {
      for (const queue of queues) queue.published(!error);
      if (error) this.#failure = error;
      else journal?.confirmed(messageId, bytes);
      if (--this.#unconfirmed === 0) this.#onLastConfirm?.();
    });
    for (const queue of queues) queue.publishing(messageId, bytes);
    this.#unconfirmed++;
    this.#load += (bytes + MESSAGE_OVERHEAD) * (queues.length + 1);
  }
}

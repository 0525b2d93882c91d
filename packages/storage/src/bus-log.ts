import { BusError, type Durability } from "@agentbus/protocol";
import type { Mailbox } from "./mailbox.ts";

/** What is appended: one body, for any number of one tenant's mailboxes and for its journal. */
export interface LogRecord {
  /** Random, and unique to this append. Cursors name entries by it, because positions get reused. */
  readonly stamp: string;
  readonly time: number;
  readonly tenant: string;
  /** `direct` goes to one direct mailbox or outbox, `topic` to topic mailboxes and outboxes, `dead` to the dead one. */
  readonly kind: "direct" | "topic" | "dead";
  /** The recipient or the topic, for brokers that key their records. */
  readonly target: string;
  /** The mailboxes that it is appended to. With none, it reaches the journal alone. */
  readonly mailboxes: readonly Mailbox[];
  /** Recipients that the journal names although nothing is appended for them: they acknowledged it in another log. */
  readonly settled?: readonly Mailbox[];
  /** It repeats an earlier record's message for one more mailbox. */
  readonly copy?: boolean;
  /** JSON text that the log never looks into. */
  readonly body: string;
}

export type EntryContent =
  | { readonly type: "record"; readonly body: string; readonly bytes: number }
  /** Bytes that no append wrote, or that were damaged since. */
  | { readonly type: "undecodable"; readonly raw: string }
  /** Entries that the broker lost or deleted before they were acknowledged. */
  | { readonly type: "gap"; readonly count: number };

/** One item of a mailbox. Its stamp is ten characters of `0-9a-v`, and the same on every read. */
export type Entry<Position = unknown> = EntryContent & {
  readonly stamp: string;
  readonly time: number;
  /** The backend's own handle. It holds no body, and lasts only as long as this process. */
  readonly position: Position;
};

export interface ReadOptions<Position = unknown> {
  /** Start behind this entry instead of at the head. */
  after?: Position;
  limit: number;
  /** Stop once the bodies reach this size. The entry that crosses it is still given. */
  maxBytes: number;
}

/**
 * Mailboxes and a journal. A log carries text and knows no rule of the bus. One process writes it at a time.
 *
 * Every method that returns a promise rejects with `BusLogUnavailable`, within seconds, while the backend is out of
 * reach, and works again without a restart once it is back. Calls on one mailbox may overlap.
 */
export interface BusLog<Position = unknown> {
  readonly durability: Durability;

  /** Why appends would fail right now, if they would. */
  readonly outage: string | undefined;

  /**
   * Stores the records, in the order of the calls, even when the calls overlap. Once it resolves they are committed,
   * and `read`, `depth` and `journal` show them. If it rejects, each may be stored or not, but never twice.
   */
  append(records: readonly LogRecord[]): Promise<void>;

  /** Throws `too_large` if the broker would not take this record, which fails any `append` that holds it. */
  checkSize?(record: LogRecord): void;

  /**
   * The first unacknowledged entries, in order. Changes nothing, and does not wait for appends to come. It gives fewer
   * than `limit` only when `maxBytes` is reached or the mailbox holds no more.
   */
  read(mailbox: Mailbox, options: ReadOptions<Position>): Promise<Entry<Position>[]>;

  /**
   * Removes every entry up to and including this one. `read` and `depth` reflect that from the moment of the call; the
   * promise resolves once it is stored. If it rejects, the entries may return. Repeating it is harmless.
   * An `unhurried` one may wait a moment to share the sync of the next append.
   */
  ack(mailbox: Mailbox, position: Position, unhurried?: boolean): Promise<void>;

  /** Ends the wait of unhurried acks. */
  hurry?(): void;

  /** The number of unacknowledged entries, from memory. What others wrote into a broker may show only after a read. */
  depth(mailbox: Mailbox): number;

  /** Every mailbox that exists, from memory. */
  mailboxes(): Iterable<Mailbox>;

  /** Deletes a mailbox with its entries. An append called later creates it again, and loses nothing. */
  drop(mailbox: Mailbox): Promise<void>;

  /**
   * A tenant's records with `time` at or after `from`, acknowledged or not, in pages of bounded size, oldest first.
   * It ends at about the last record that was there when it began, and leaves out what it cannot decode.
   */
  journal(tenant: string, from: number): AsyncIterable<LogRecord[]>;

  /** Frees the space of records from before this time that every mailbox has acknowledged. */
  trim(before: number): Promise<void>;

  /** Frees all of one tenant's acknowledged records, however young. A broker's journal cannot be cut by tenant. */
  forget?(tenant: string): Promise<void>;

  /** Finishes the writes that are under way, and lets go of the backend. */
  close(): Promise<void>;
}

/** The log cannot be reached or written. The message names the address, and never a password. */
export class BusLogUnavailable extends BusError {
  override readonly name = "BusLogUnavailable";

  constructor(message: string, cause?: unknown) {
    super("unavailable", message, { cause });
  }
}

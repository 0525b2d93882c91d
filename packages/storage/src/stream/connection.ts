import type { Durability } from "@agentbus/protocol";

/** The broker's name for a place in its stream: numbers, such as `17` or `1767225600000-3`. */
export type Location = string;

/** Before every item. */
export const START: Location = "0";

export function precedes(earlier: Location, later: Location): boolean {
  const [[major = 0, minor = 0], [laterMajor = 0, laterMinor = 0]] = [numbersOf(earlier), numbersOf(later)];
  return major < laterMajor || (major === laterMajor && minor < laterMinor);
}

const numbersOf = (location: Location): number[] => location.split("-").map(Number);

export interface StreamItem {
  readonly location: Location;
  readonly bytes: Buffer;
  /** The key of the mailbox that another program addressed it to. */
  readonly mailbox?: string;
}

export interface OutgoingItem {
  readonly tenant: string;
  readonly bytes: Buffer;
}

/** The broker works but has no room. Reading and trimming must go on, so this begins no outage. */
export class StreamFull extends Error {}

/** One connection to a hub's stream. It never resends and never reconnects: after any failure it is replaced. */
export interface StreamConnection {
  readonly durability: Durability;
  /** The last location that the stream had given out when this connection was made. */
  readonly end: Location;
  /** The size that an item may always have. */
  readonly maxBytes: number;
  /** Resolves with the reason once the connection is gone. */
  readonly lost: Promise<unknown>;

  /** Throws `too_large` if an item of these bytes, which may be over `maxBytes`, cannot be stored. */
  checkSize?(bytes: Buffer): void;

  /** Stores the items in order. Gives their locations, unless something else came between `tip` and the last one. */
  append(items: readonly OutgoingItem[], tip: Location): Promise<Location[] | undefined>;

  /** The next few items behind a location; none at the end. */
  after(location: Location): Promise<StreamItem[]>;

  get(location: Location): Promise<Buffer | undefined>;

  /** Deletes those of the items that still exist. */
  remove(locations: readonly Location[]): Promise<void>;

  close(): Promise<void>;
}

/** What Redis and NATS each supply. */
export interface StreamBroker {
  readonly backend: "redis" | "nats";
  /** Its kind and address. */
  readonly name: string;
  readonly secrets: readonly string[];
  /** Connects, checks the broker's settings and installation, and creates the stream if there is none. */
  connect(): Promise<StreamConnection>;
}

export const ITEMS_PER_EXCHANGE = 32;

/** As many at a time as one exchange with the broker carries. */
export function* exchanges<T>(items: readonly T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += ITEMS_PER_EXCHANGE) {
    yield items.slice(start, start + ITEMS_PER_EXCHANGE);
  }
}

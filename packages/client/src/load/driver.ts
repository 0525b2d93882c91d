import type { Payload } from "./payload.ts";

/** A mailbox has one reader, which has the mailbox's name. A topic gives each of its readers every message. */
export interface Route {
  kind: "mailbox" | "topic";
  name: string;
}

/** Each reader and each sender has its own connection. Readers are opened first, one at a time. */
export interface Driver {
  /** Resolves once the reader is durable and listening. */
  openReader(route: Route, options: ReaderOptions): Promise<Reader>;
  openSender(route: Route, name: string): Promise<Sender>;
}

export interface ReaderOptions {
  name: string;
  /** The most messages to fetch at once, or to hold unacknowledged. */
  window: number;
  /** Takes each parsed message, which the driver acknowledges afterwards. */
  onMessage(payload: Payload): void;
}

export interface Reader {
  /** Resolves once the server has the acknowledgement of every message handed over so far. */
  acknowledged(): Promise<unknown>;
}

export interface Sender {
  /** Resolves when the server confirms the message. */
  send(payload: Payload): Promise<unknown>;
}

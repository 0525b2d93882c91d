import { type Mailbox, mailboxOfKey } from "../mailbox.ts";
import { type StateStore, scanAll } from "../state-store.ts";
import type { QueueType } from "./settings.ts";

const QUEUE_PREFIX = "log/rabbitmq/queue/";
const COUNTS_KEY = "log/rabbitmq/counts";

/** Entries that a queue lost. It stands behind the message with the serial `after` until it is acknowledged. */
export interface Gap {
  readonly stamp: string;
  readonly time: number;
  readonly count: number;
  readonly after: string;
}

/** What the state store knows of a mailbox. AMQP cannot list queues, so these are the list. */
export interface QueueRecord {
  readonly type: QueueType;
  gaps: Gap[];
  /** How many messages that the hub did not write have been acknowledged. It tells equal ones apart. */
  foreign: number;
}

interface StoredQueue {
  readonly mailbox: Mailbox;
  readonly record: QueueRecord;
  /** The messages that the queue held when the log was closed. Unknown after a crash. */
  readonly count: number | undefined;
}

export async function loadQueues(state: StateStore): Promise<StoredQueue[]> {
  const [text] = await state.get([COUNTS_KEY]);
  const counts = text === undefined ? undefined : new Map<string, number>(JSON.parse(text));
  const queues: StoredQueue[] = [];
  for await (const [key, value] of scanAll(state, QUEUE_PREFIX)) {
    const mailbox = mailboxOfKey(key.slice(QUEUE_PREFIX.length));
    queues.push({ mailbox, record: JSON.parse(value), count: counts && (counts.get(mailbox.key) ?? 0) });
  }
  return queues;
}

export function saveQueue(state: StateStore, { key }: Mailbox, record: QueueRecord | null): Promise<void> {
  return state.write([{ key: QUEUE_PREFIX + key, value: record && JSON.stringify(record) }]);
}

/** Counts hold only while nothing is appended or acknowledged: they are saved at a close and withdrawn at a start. */
export function saveCounts(state: StateStore, counts: [key: string, count: number][] | null): Promise<void> {
  return state.write([{ key: COUNTS_KEY, value: counts && JSON.stringify(counts.filter(([, count]) => count > 0)) }]);
}

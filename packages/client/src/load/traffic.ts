// A load that any driver can carry. A run's clock stops only when every message has been confirmed, received, parsed
// and acknowledged, so a system gains nothing by letting its readers lag.
import { setTimeout as sleep } from "node:timers/promises";
import { MIB, SECOND } from "@agentbus/protocol";
import type { Driver, Reader, Route, Sender } from "./driver.ts";
import { Ledger } from "./ledger.ts";
import { indexOf, payloadMaker } from "./payload.ts";

const READ_WINDOW = { messages: 500, bytes: 4 * MIB };
/** Senders pause when readers are this far behind, which bounds the time that a run takes to drain. */
const MAX_BACKLOG = { deliveries: 50_000, bytes: 256 * MIB };

export interface Shape {
  senders: number;
  /** Unconfirmed sends on each connection. */
  inFlight: number;
  /** Readers of one topic. Without this, all messages go to one mailbox. */
  subscribers?: number;
}

export interface Traffic {
  shape: Shape;
  ledger: Ledger;
  senders: Sender[];
  maxBacklog: number;
  sendNext(sender: Sender): Promise<unknown>;
  /** Awaits `sending`, then every delivery and acknowledgement. */
  finish(sending: Promise<unknown>): Promise<void>;
}

/** Connects the readers and senders of a shape. `prefix` starts each of their names. */
export async function openTraffic(
  driver: Driver,
  shape: Shape,
  payloadBytes: number,
  { prefix = "", topic = "news" } = {},
): Promise<Traffic> {
  const route: Route = shape.subscribers
    ? { kind: "topic", name: topic }
    : { kind: "mailbox", name: `${prefix}reader` };
  const readerCount = shape.subscribers ?? 1;
  const ledger = new Ledger(readerCount);
  const payload = payloadMaker(payloadBytes);
  const fitting = (count: number, bytes: number): number => Math.min(count, Math.ceil(bytes / payloadBytes));

  const readers: Reader[] = [];
  for (let index = 0; index < readerCount; index++) {
    const reader = await driver.openReader(route, {
      name: route.kind === "topic" ? `${prefix}reader-${index}` : route.name,
      window: fitting(READ_WINDOW.messages, READ_WINDOW.bytes),
      onMessage: (message) => ledger.receive(index, indexOf(message)),
    });
    readers.push(reader);
  }
  const senders: Sender[] = [];
  for (let index = 0; index < shape.senders; index++)
    senders.push(await driver.openSender(route, `${prefix}sender-${index}`));

  return {
    shape,
    ledger,
    senders,
    maxBacklog: fitting(MAX_BACKLOG.deliveries, MAX_BACKLOG.bytes) / readerCount,
    sendNext: (sender) => sender.send(payload(ledger.issue())),
    async finish(sending) {
      await ledger.settle(sending);
      await Promise.all(readers.map((reader) => reader.acknowledged()));
    },
  };
}

export interface FloodOptions {
  seconds: number;
  /** Messages per second. Without it, as many as are taken. */
  rate?: number;
  /** Ends the sending early. */
  signal?: AbortSignal;
}

/** Keeps sending, and gives the deliveries per second. */
export async function flood(traffic: Traffic, { seconds, rate, signal }: FloodOptions): Promise<number> {
  const { shape, ledger, senders, maxBacklog, sendNext, finish } = traffic;
  const before = ledger.deliveries;
  const start = performance.now();
  const end = start + seconds * SECOND;
  let turns = 0;
  let lastTurn = Promise.resolve(true);
  /** Waits for the next message's time, and says whether the run lasts until then. The lanes queue for one timer. */
  const awaitTurn = (perSecond: number): Promise<boolean> => {
    const due = Math.min(start + (turns++ * SECOND) / perSecond, end);
    lastTurn = lastTurn.then(async () => {
      if (due > performance.now()) await sleep(due - performance.now(), undefined, { signal }).catch(() => {});
      return due < end && !signal?.aborted;
    });
    return lastTurn;
  };
  const keepSending = async (sender: Sender): Promise<void> => {
    while (performance.now() < end && !signal?.aborted) {
      if (ledger.backlog >= maxBacklog) await ledger.fallsTo(maxBacklog / 2);
      else if (!rate || (await awaitTurn(rate))) await sendNext(sender);
    }
  };
  const lanes = senders.flatMap((sender) => Array.from({ length: shape.inFlight }, () => keepSending(sender)));
  await finish(Promise.all(lanes));
  return ((ledger.deliveries - before) * SECOND) / (performance.now() - start);
}

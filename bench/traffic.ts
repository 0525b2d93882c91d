// The workloads that any System can carry. A run's clock stops only when every message has been
// confirmed, received, parsed and acknowledged, so a system gains nothing by letting its readers lag.
import { Ledger } from "./ledger.ts";
import { median } from "./median.ts";
import { indexOf, payloadMaker } from "./payload.ts";
import type { Contender, Figures } from "./row.ts";
import type { Driver, Reader, Route, Sender, System } from "./system.ts";

const MIB = 1024 * 1024;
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

interface Traffic {
  ledger: Ledger;
  senders: Sender[];
  maxBacklog: number;
  sendNext(sender: Sender): Promise<unknown>;
  /** Awaits `sending`, then every delivery and acknowledgement. */
  finish(sending: Promise<unknown>): Promise<void>;
}

/** Measures `rate`, in deliveries per second. */
export function throughput(system: System, shape: Shape): Contender {
  return contender(system, shape, async ({ ledger, senders, maxBacklog, sendNext, finish }, seconds) => {
    const before = ledger.deliveries;
    const start = performance.now();
    const keepSending = async (sender: Sender): Promise<void> => {
      while (performance.now() - start < seconds * 1000) {
        await (ledger.backlog < maxBacklog ? sendNext(sender) : ledger.fallsTo(maxBacklog / 2));
      }
    };
    const lanes = senders.flatMap((sender) => Array.from({ length: shape.inFlight }, () => keepSending(sender)));
    await finish(Promise.all(lanes));
    return { rate: ((ledger.deliveries - before) * 1000) / (performance.now() - start) };
  });
}

/** Measures `latency`: the median milliseconds from send to receipt, one message at a time. */
export function latency(system: System): Contender {
  return contender(system, { senders: 1, inFlight: 1 }, async ({ ledger, senders, sendNext, finish }, seconds) => {
    const times: number[] = [];
    const end = performance.now() + seconds * 1000;
    const keepPinging = async (sender: Sender): Promise<void> => {
      do {
        const sentAt = performance.now();
        await Promise.all([sendNext(sender), ledger.fallsTo(0).then(() => times.push(performance.now() - sentAt))]);
      } while (performance.now() < end);
    };
    await finish(Promise.all(senders.map(keepPinging)));
    return { latency: median(times) };
  });
}

function contender(
  system: System,
  shape: Shape,
  run: (traffic: Traffic, seconds: number) => Promise<Figures>,
): Contender {
  return {
    name: system.name,
    needs: system.needs,
    async prepare({ payloadBytes }) {
      const driver = await system.start();
      const traffic = await connect(driver, shape, payloadBytes);
      return { version: driver.version, run: (seconds) => run(traffic, seconds), stop: () => driver.stop() };
    },
  };
}

async function connect(driver: Driver, shape: Shape, payloadBytes: number): Promise<Traffic> {
  const route: Route = shape.subscribers ? { kind: "topic", name: "news" } : { kind: "mailbox", name: "reader" };
  const readerCount = shape.subscribers ?? 1;
  const ledger = new Ledger(readerCount);
  const payload = payloadMaker(payloadBytes);
  const fitting = (count: number, bytes: number): number => Math.min(count, Math.ceil(bytes / payloadBytes));

  const readers: Reader[] = [];
  for (let index = 0; index < readerCount; index++) {
    const reader = await driver.openReader(route, {
      name: route.kind === "topic" ? `reader-${index}` : route.name,
      window: fitting(READ_WINDOW.messages, READ_WINDOW.bytes),
      onMessage: (message) => ledger.receive(index, indexOf(message)),
    });
    readers.push(reader);
  }
  const senders: Sender[] = [];
  for (let index = 0; index < shape.senders; index++) senders.push(await driver.openSender(route, `sender-${index}`));

  return {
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

import { setMaxListeners } from "node:events";
import { errorMessage, patternCovers, SECOND, systemClock } from "@agentbus/protocol";
import { jetstream } from "@nats-io/jetstream";
import { Inbound } from "./inbound.ts";
import { relayToNats, subscribe } from "./outbound.ts";
import { type BridgeOptions, pause, type Session, unlessAborted } from "./session.ts";
import { storedSubjects } from "./settings.ts";
import { openReader } from "./stream.ts";
import { Telemetry } from "./telemetry.ts";
import { NativeWorkers } from "./workers.ts";

// The bridge stores nothing. Its place on the bus is a mailbox, its place in NATS a durable consumer, and its claims are
// the hub's. So any fault is met in one way: the session ends, and a new one goes on from what the two sides have stored.

export interface Bridge {
  stop(): Promise<void>;
}

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5 * SECOND;

/** Rejects with the first fault, once all of the session's work has ended. */
async function runSession(options: BridgeOptions, stopped: AbortSignal, onReady: () => void): Promise<void> {
  const connecting = options.connect();
  // A server that accepts and never greets must not hold up the hub's stop.
  const connection = await unlessAborted(connecting, stopped).catch((error) => {
    connecting.then((late) => late.close()).catch(() => {});
    throw error;
  });
  const over = new AbortController();
  const { signal } = over;
  setMaxListeners(0, signal);
  const end = (reason: unknown): void => over.abort(reason);
  signal.addEventListener("abort", () => void connection.close());
  stopped.addEventListener("abort", end, { signal });
  if (stopped.aborted) end(stopped.reason);
  void connection.closed().then((error) => end(error ?? new Error("the connection closed")));
  try {
    const subjects = storedSubjects(options.settings);
    const carries = (topic: string): boolean => subjects.some((each) => patternCovers(each, topic));
    const session: Session = { ...options, connection, jetstream: jetstream(connection), carries, signal };
    const reader = await openReader(session);
    // The policy may have refused a subscription before.
    await subscribe(session);
    const workers = new NativeWorkers(session);
    const jobs = [
      ...(await workers.start()),
      ...(await new Telemetry(session, workers).start()),
      () => new Inbound(session, workers).run(reader),
      () => relayToNats(session),
    ];
    onReady();
    await Promise.all(jobs.map((job) => job().catch(end)));
  } catch (error) {
    end(error);
  }
  await connection.closed();
  throw signal.reason;
}

/** Resolves once the bus keeps events for NATS. The bridge then connects, and reconnects for as long as it takes. */
export async function startBridge(options: BridgeOptions): Promise<Bridge> {
  const { log } = options;
  await subscribe(options);
  const stopping = new AbortController();
  const { signal } = stopping;
  const running = (async () => {
    let [pauseMs, told] = [FIRST_PAUSE_MS, ""];
    while (!signal.aborted) {
      const began = performance.now();
      const fault = await runSession(options, signal, () => {
        told = "";
        log.info("connected");
      }).catch(errorMessage);
      if (signal.aborted) return;
      if (fault && fault !== told) log.warn(`interrupted (${fault}): events wait on both sides, and it will try again`);
      told = fault ?? "";
      pauseMs = performance.now() - began > LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
      await pause(systemClock, pauseMs, signal);
    }
  })();
  return {
    stop() {
      stopping.abort();
      return running;
    },
  };
}

import type { AgentBus } from "@agentbus/client";
import type { Clock } from "@agentbus/protocol";
import type { JetStreamClient } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import type { BridgeSettings } from "./settings.ts";

export interface BridgeOptions {
  /** A client with raw payloads that acts as `settings.agent`. */
  readonly bus: AgentBus;
  readonly settings: BridgeSettings;
  readonly hubId: string;
  readonly clock: Clock;
  /** Gives a connection that does not reconnect by itself. */
  connect(): Promise<NatsConnection>;
  readonly log: { info(message: string): void; warn(message: string): void };
}

/** The bridge for as long as one connection lasts. */
export interface Session extends BridgeOptions {
  readonly connection: NatsConnection;
  readonly jetstream: JetStreamClient;
  /** Whether a topic is one of those that go through the stream. */
  carries(topic: string): boolean;
  /** Aborts when the session is over. */
  readonly signal: AbortSignal;
}

/** Resolves after `ms`, or sooner if `signal` aborts. */
export function pause(clock: Clock, ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const end = (): void => {
      cancel();
      signal.removeEventListener("abort", end);
      resolve();
    };
    const cancel = clock.after(ms, end);
    signal.addEventListener("abort", end);
  });
}

/** Settles as `work` does, or rejects as soon as `signal` aborts. */
export function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import {
  BusError,
  LONG_POLL_MS,
  MINUTE,
  type Output,
  quote,
  SECOND,
  type Task,
  timeOrderedId,
} from "@agentbus/protocol";
import type { AgentBus } from "./agent-bus.ts";
import { ClaimedJob, type TaskHandler } from "./job.ts";

export interface WorkOptions {
  /** The pattern to claim by. Default `*.*.cluster.>`. */
  topic?: string;
  /** How many tasks run at once. Default 1. */
  concurrency?: number;
  /** How long after this worker dies its tasks go to others. It is renewed while a handler runs. Default 60,000. */
  leaseMs?: number;
  /** Ends the work: handlers are asked to stop, and the tasks of those that then throw go back with no attempt spent. */
  signal?: AbortSignal;
  /** Told how each task was left, or with no `after` that it was no longer this worker's to settle. */
  onSettled?(task: Task, after: Task | undefined): void;
}

const HEARTBEAT_MS = 10 * SECOND;
/** The least time for which a finished task's outcome is offered to a hub that is away. */
const LEAST_SETTLING_MS = MINUTE;

/** Claims and runs tasks until `signal` aborts or the client is closed. It outlasts a hub that is away. */
export async function work(bus: AgentBus, handler: TaskHandler, options: WorkOptions = {}): Promise<void> {
  const { topic, concurrency = 1, leaseMs = MINUTE, onSettled } = options;
  if (!Number.isInteger(concurrency) || concurrency < 1) {
    throw new BusError("invalid_request", `concurrency is ${quote(concurrency)}: it must be a whole number from 1 up`);
  }
  const broken = new AbortController();
  const signal = AbortSignal.any([broken.signal, ...(options.signal ? [options.signal] : [])]);
  setMaxListeners(0, signal);
  const running = new Set<ClaimedJob>();
  const stopAll = (): void => {
    for (const job of running) job.stop("shutdown");
  };
  const isOver = (): boolean => signal.aborted || bus.closed;

  async function claim(): Promise<Output<"claim">> {
    const input = { topic, lease_ms: leaseMs, idempotency_key: timeOrderedId(Date.now()) };
    try {
      return await bus.call(
        "claim",
        { ...input, wait_ms: LONG_POLL_MS },
        { signal, retryMs: Number.POSITIVE_INFINITY },
      );
    } catch (error) {
      if (bus.closed) return { task: null };
      // A task may have been on its way when the wait was cancelled. The same key finds it, to be given back.
      if (signal.aborted) return bus.call("claim", input, { retryMs: 0 }).catch(() => ({ task: null }));
      if (!(error instanceof BusError) || error.code !== "rate_limited") throw error;
      await sleep(error.retryAfterMs ?? SECOND, undefined, { signal }).catch(() => {});
      return { task: null };
    }
  }

  async function lane(): Promise<void> {
    // A task's outcome and the next claim go out together, and so share one commit.
    let settling: Promise<void> | undefined;
    while (!isOver()) {
      const [{ task, lease = "" }] = await Promise.all([claim(), settling]);
      if (!task) continue;
      const job = new ClaimedJob(bus, task, lease, leaseMs);
      running.add(job);
      if (signal.aborted) job.stop("shutdown");
      const ending = signal.aborted ? { error: signal.reason } : await job.run(handler);
      running.delete(job);
      settling = job.settle(ending, Math.max(leaseMs, LEAST_SETTLING_MS)).then((after) => onSettled?.(task, after));
    }
    await settling;
  }

  const beat = (): void => {
    const input = { status: running.size > 0 ? "busy" : "idle", load: running.size / concurrency };
    bus.call("heartbeat", input, { retryMs: 0 }).catch(() => {});
  };
  const heartbeat = setInterval(beat, HEARTBEAT_MS);
  signal.addEventListener("abort", stopAll);
  beat();
  await Promise.all(Array.from({ length: concurrency }, () => lane().catch((error) => broken.abort(error))));
  clearInterval(heartbeat);
  signal.removeEventListener("abort", stopAll);
  if (broken.signal.aborted) throw broken.signal.reason;
}

import { setTimeout as sleep } from "node:timers/promises";
import { BusError, errorMessage, type LogLevel, logTopic, type Task } from "@agentbus/protocol";
import type { AgentBus } from "./agent-bus.ts";

/** Why a handler is asked to stop. `shutdown` is the worker's own end. */
export type StopReason = "cancelled" | "preempted" | "lease_lost" | "shutdown";

/** What a handler has beside its task. */
export interface Job {
  /** Aborts, with a `StopReason`, when the handler should stop. */
  readonly signal: AbortSignal;
  /** Stored with the result. */
  logs?: string | string[];
  metrics?: Record<string, unknown>;
  /** Says how far the work is. The lease is renewed with or without this. */
  progress(note: string): Promise<void>;
  /** Shows a line to those who follow `swarm.logs.>`. It is not stored, and is dropped if the hub is slow or away. */
  log(line: string, level?: LogLevel): void;
}

/** What it returns is the task's output. If it throws, the attempt fails. */
export type TaskHandler = (task: Task, job: Job) => unknown;

/** Thrown by a handler to fail its task with no further attempt. */
export class PermanentFailure extends Error {
  override readonly name = "PermanentFailure";
}

export type Ending = { output: unknown } | { error: unknown };

/** A task that is over sooner than this costs no call to renew its lease. */
const FIRST_RENEWAL_MS = 200;
const MOST_LINES_UNDER_WAY = 1000;
const ERROR_CHARACTERS = 8000;
const FOREVER = { retryMs: Number.POSITIVE_INFINITY };

const hasCode = (error: unknown, ...codes: string[]): boolean =>
  error instanceof BusError && codes.includes(error.code);

/** One claimed task at its worker: keeps the lease while the handler runs, then reports how that ended. */
export class ClaimedJob implements Job {
  logs?: string | string[];
  metrics?: Record<string, unknown>;
  readonly #held: { task_id: string; lease: string };
  /** Made on first use: most quick tasks never look at it. */
  #stop: AbortController | undefined;
  #renewing: AbortController | undefined;
  #linesUnderWay = 0;
  #linesDropped = 0;

  constructor(
    private readonly bus: AgentBus,
    readonly task: Task,
    lease: string,
    private readonly leaseMs: number,
  ) {
    this.#held = { task_id: task.task_id, lease };
  }

  get signal(): AbortSignal {
    this.#stop ??= new AbortController();
    return this.#stop.signal;
  }

  stop(reason: StopReason): void {
    this.#stop ??= new AbortController();
    this.#stop.abort(reason);
  }

  readonly progress = async (note: string): Promise<void> => {
    const { stop } = await this.bus.call("progress", { ...this.#held, note });
    if (stop) this.stop(stop);
  };

  readonly log = (line: string, level: LogLevel = "info"): void => {
    if (this.#linesUnderWay >= MOST_LINES_UNDER_WAY) return void this.#linesDropped++;
    const { task_id, ticket_id, trace_id, topic, worker = "" } = this.task;
    const [, , zone = "", , action = ""] = topic.split(".");
    const payload = { line, task_id, ticket_id, trace_id, dropped: this.#linesDropped || undefined };
    const sent = (): void => void this.#linesUnderWay--;
    this.#linesDropped = 0;
    this.#linesUnderWay++;
    this.bus
      .send({ topic: logTopic(zone, worker, action, level), payload, ephemeral: true }, { retryMs: 0 })
      .then(sent, sent);
  };

  async run(handler: TaskHandler): Promise<Ending> {
    const timer = setTimeout(() => void this.#keepLease(), Math.min(FIRST_RENEWAL_MS, this.leaseMs / 3));
    try {
      return { output: (await handler(this.task, this)) ?? null };
    } catch (error) {
      return { error };
    } finally {
      clearTimeout(timer);
      this.#renewing?.abort();
    }
  }

  /** Each renewal waits at the hub, so a cancel or a preemption arrives at once. */
  async #keepLease(): Promise<void> {
    this.#renewing = new AbortController();
    const { signal } = this.#renewing;
    const wait_ms = Math.ceil(this.leaseMs / 3);
    while (!signal.aborted) {
      try {
        const { stop } = await this.bus.call("progress", { ...this.#held, wait_ms }, { ...FOREVER, signal });
        if (stop) return this.stop(stop);
      } catch (error) {
        if (signal.aborted) return;
        if (!(error instanceof BusError) || hasCode(error, "lease_lost", "not_found")) return this.stop("lease_lost");
        await sleep(wait_ms / 3, undefined, { signal }).catch(() => {});
      }
    }
  }

  /** Gives the task as the hub then has it, or nothing if it was no longer this worker's to settle. */
  async settle(ending: Ending, retryMs: number): Promise<Task | undefined> {
    const { logs, metrics } = this;
    const held = this.#held;
    try {
      if ("output" in ending) {
        return (await this.bus.call("complete", { ...held, output: ending.output, logs, metrics }, { retryMs })).task;
      }
      if (this.#stop?.signal.aborted) return (await this.bus.call("release", held, { retryMs })).task;
      const error = errorMessage(ending.error).slice(0, ERROR_CHARACTERS) || "the worker gave no reason";
      const retry = !(ending.error instanceof PermanentFailure);
      return (await this.bus.call("fail", { ...held, error, retry }, { retryMs })).task;
    } catch (error) {
      if (hasCode(error, "lease_lost", "not_found", "unavailable") || this.bus.closed) return undefined;
      const isBadResult =
        "output" in ending && (!(error instanceof BusError) || hasCode(error, "too_large", "invalid_request"));
      if (!isBadResult) throw error;
      return this.settle({ error: `the result was refused: ${errorMessage(error)}` }, retryMs);
    }
  }
}

import {
  BusError,
  type ErrorCode,
  errorMessage,
  formatTime,
  MINUTE,
  quote,
  RawJson,
  SECOND,
  signalTopic,
  stringify,
  type Task,
} from "@agentbus/protocol";
import type { CloudEvent } from "../events/event.ts";
import { sourceOf, taskAttributes } from "../events/leave.ts";
import { idempotencyKey } from "../idempotency-key.ts";
import { answerIn, type WorkerAnswer } from "./answer.ts";
import { isUnfit, store } from "./outbound.ts";
import { pause, type Session } from "./session.ts";
import { isForWorkers, type WorkerSettings } from "./settings.ts";

// Each lane claims one task at a time, offers it on its `.pending` subject, and keeps the lease until a native worker
// answers or has been silent for too long. A lane always claims with the same idempotency key, so after a restart the hub
// gives it back the task and lease that it held, and the bridge needs no storage of its own.

interface Held {
  readonly task: Task;
  readonly lease: { task_id: string; lease: string };
  readonly timeout: number;
  deadline: number;
  /** The offer's place in the stream, or 0 if an earlier session made it. What comes before answers another claim. */
  offered: Promise<number>;
}

const OFFERED = "offered to native workers";
/** A lane waits these out, since a new session would meet them again. */
const CLAIM_REFUSALS: readonly ErrorCode[] = ["policy_denied", "rate_limited", "invalid_request"];
const DENIED_PAUSE_MS = MINUTE;

const hasCode = (error: unknown, ...codes: ErrorCode[]): error is BusError =>
  error instanceof BusError && codes.includes(error.code);

/** Stands in for native workers at the hub. */
export class NativeWorkers {
  readonly #held = new Map<string, Held>();

  constructor(private readonly session: Session) {}

  /** Resolves once earlier claims are found again, so that waiting answers can be heard. Gives the running lanes. */
  async start(): Promise<(() => Promise<void>)[]> {
    const lanes = this.session.settings.workers.flatMap((settings) =>
      Array.from({ length: settings.concurrency }, async (_, index) => {
        const key = idempotencyKey("lane", settings.topic, String(index));
        const first = await this.#claim(settings, key, 0).catch((error) => {
          if (!hasCode(error, ...CLAIM_REFUSALS)) throw error;
          if (index === 0) this.session.log.warn(`native workers get no tasks for now: ${error.message}`);
        });
        return () => this.#lane(settings, key, first ?? undefined);
      }),
    );
    return Promise.all(lanes);
  }

  async #claim({ topic, timeout }: WorkerSettings, key: string, wait_ms: number): Promise<Held | undefined> {
    const { bus, clock, signal } = this.session;
    const input = { topic, lease_ms: timeout, wait_ms, idempotency_key: key };
    const { task, lease = "" } = await bus.call("claim", input, { signal });
    if (!task) return undefined;
    const { task_id } = task;
    const held = {
      task,
      lease: { task_id, lease },
      timeout,
      deadline: clock.now() + timeout,
      offered: Promise.resolve(0),
    };
    this.#held.set(task_id, held);
    return held;
  }

  async #lane(settings: WorkerSettings, key: string, first: Held | undefined): Promise<void> {
    const { clock, signal } = this.session;
    for (let held = first; !signal.aborted; held = undefined) {
      try {
        held ??= await this.#claim(settings, key, MINUTE);
        if (held) await this.#attend(held);
      } catch (error) {
        if (hasCode(error, "lease_lost", "not_found")) continue;
        if (!hasCode(error, ...CLAIM_REFUSALS)) throw error;
        await pause(clock, error.retryAfterMs ?? DENIED_PAUSE_MS, signal);
      } finally {
        if (held && this.#held.get(held.task.task_id) === held) this.#held.delete(held.task.task_id);
      }
    }
  }

  /** Ends with `lease_lost` once an answer has settled the task. */
  async #attend(held: Held): Promise<void> {
    const { bus, clock, signal } = this.session;
    const { task, lease, timeout } = held;
    // The note is stored with the claim, and tells a later session that the offer was made.
    let note = task.note === undefined ? OFFERED : undefined;
    if (note) {
      held.offered = this.#announce(held, "pending");
      try {
        await held.offered;
      } catch (error) {
        if (!isUnfit(error)) throw error;
        return void (await bus.call("fail", {
          ...lease,
          error: `NATS refused it: ${errorMessage(error)}`,
          retry: false,
        }));
      }
    }
    for (; clock.now() < held.deadline; note = undefined) {
      const wait_ms = Math.ceil(Math.min(held.deadline - clock.now(), timeout / 3));
      const { stop } = await bus.call("progress", { ...lease, note, wait_ms }, { signal });
      if (stop === "cancelled") return;
      if (stop !== "preempted") continue;
      await this.#announce(held, "preempted");
      return void (await bus.call("release", lease));
    }
    await bus.call("fail", { ...lease, error: `no native worker answered within ${timeout / SECOND} s` });
  }

  #announce({ task, deadline }: Held, signal: "pending" | "preempted"): Promise<number> {
    const { hubId, settings, clock } = this.session;
    // Each claim of a task begins at its own time, or at least with its own count.
    const id = `${task.task_id}-${task.attempt}-${task.attempts?.length ?? 0}-${Date.parse(task.updated)}-${signal}`;
    const attributes = {
      id,
      source: sourceOf(hubId, settings.agent),
      type: task.topic.replace(/pending$/, signal),
      time: formatTime(clock.now()),
      datacontenttype: "application/json",
      ...taskAttributes(task),
      deadline: formatTime(deadline),
    };
    return store(this.session, { attributes, data: new RawJson(stringify({ task })) }, id);
  }

  isAnswer({ attributes: { type } }: CloudEvent): boolean {
    return /\.(done|failed|progress)$/.test(type) && isForWorkers(this.session.settings, type);
  }

  /** The claim that an answer is for: by its task's id, or else by a ticket that only one task under way has. */
  #claimOf({ taskId, ticketId, attempt }: WorkerAnswer, topic: string): Held | undefined {
    const named = taskId === undefined ? [...this.#held.values()] : [this.#held.get(taskId)];
    const fitting = named.filter((held) => held?.task.topic === topic && (taskId ?? held.task.ticket_id === ticketId));
    if (fitting.length > 1 || (taskId ?? ticketId) === undefined) {
      throw new BusError("invalid_request", "the answer does not say which task it is for: copy Agentbus-Task-Id");
    }
    const [held] = fitting;
    return attempt === undefined || attempt === held?.task.attempt ? held : undefined;
  }

  /** Settles or renews a task from a native worker's event, at `sequence` in the stream. */
  async hear(event: CloudEvent, sequence = Number.POSITIVE_INFINITY): Promise<void> {
    const { bus, clock } = this.session;
    const { type } = event.attributes;
    const answer = answerIn(event);
    const held = this.#claimOf(answer, signalTopic(type, "pending"));
    if (!held || sequence < (await held.offered)) {
      const name = quote(answer.taskId ?? answer.ticketId);
      throw new BusError("lease_lost", `no offer of ${name} is open: it was settled, cancelled, or timed out`);
    }
    const { lease } = held;
    if (type.endsWith(".progress")) {
      held.deadline = clock.now() + held.timeout;
      await bus.call("progress", { ...lease, note: answer.note });
    } else if (type.endsWith(".failed")) await bus.call("fail", { ...lease, ...answer.failure });
    else {
      await bus.call("complete", { ...lease, ...answer.result }).catch(async (error) => {
        if (hasCode(error, "too_large", "invalid_request")) {
          await bus.call("fail", { ...lease, error: `the result was refused: ${error.message}` });
        }
        throw error;
      });
    }
  }
}

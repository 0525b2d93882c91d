import { BusError, type ErrorCode, isTaskTopic, quote, RawJson, SECOND } from "@agentbus/protocol";
import type { Consumer, JsMsg } from "@nats-io/jetstream";
import { enter } from "../events/enter.ts";
import type { CloudEvent } from "../events/event.ts";
import { sourceOf } from "../events/leave.ts";
import { store } from "./outbound.ts";
import { pause, type Session } from "./session.ts";
import { refusalSubject } from "./settings.ts";
import { UNACKNOWLEDGED } from "./stream.ts";
import { eventIn, isEcho } from "./wire.ts";
import type { NativeWorkers } from "./workers.ts";

const MOST_TICKET_CHARACTERS = 128;
const PASSING: readonly ErrorCode[] = ["rate_limited", "mailbox_full", "unavailable"];

/** A planner gets no reply to learn its task's id from, so the event's id is the ticket unless it names one. */
function withTicket(event: CloudEvent): CloudEvent {
  const { type, id } = event.attributes;
  if (!isTaskTopic(type) || id.length > MOST_TICKET_CHARACTERS) return event;
  return { ...event, attributes: { ticketid: id, ...event.attributes } };
}

/** NATS to bus. A message is acknowledged once the hub has stored it or its refusal is in the stream. */
export class Inbound {
  constructor(
    private readonly session: Session,
    private readonly workers: NativeWorkers,
  ) {}

  async run(reader: Consumer): Promise<void> {
    const { signal } = this.session;
    const arrived: JsMsg[] = [];
    let wake = (): void => {};
    const callback = (message: JsMsg): void => {
      arrived.push(message);
      wake();
    };
    const options = {
      callback,
      max_messages: UNACKNOWLEDGED,
      idle_heartbeat: 5 * SECOND,
      abort_on_missing_resource: true,
    };
    const delivery = await reader.consume(options);
    const stop = (): void => {
      delivery.stop();
      wake();
    };
    if (signal.aborted) return stop();
    signal.addEventListener("abort", stop);
    const watch = async (): Promise<never> => {
      for await (const { type } of delivery.status()) {
        // A delivery may have been lost with any of these, and only a new session reads it again in order.
        if (type === "heartbeats_missed" || /_(deleted|not_found)$/.test(type))
          throw new Error(type.replaceAll("_", " "));
      }
      throw new Error("the stream's consumer closed");
    };
    const drain = async (): Promise<void> => {
      while (!signal.aborted) {
        if (arrived.length > 0) await this.#takeAll(arrived.splice(0));
        else await new Promise<void>((resolve) => (wake = resolve));
      }
    };
    await Promise.all([watch(), drain()]);
  }

  /** They start in order and share a commit. Those that the hub puts off hold up the stream until it takes them. */
  async #takeAll(batch: JsMsg[]): Promise<void> {
    const { clock, signal } = this.session;
    const waits = await Promise.all(batch.map((message) => this.#take(message)));
    for (const [index, message] of batch.entries()) {
      for (let ms = waits[index]; ms !== undefined; ms = await this.#take(message)) {
        await pause(clock, ms, signal);
        signal.throwIfAborted();
      }
    }
    batch.at(-1)?.ack();
  }

  /** Gives how long to wait, if the message must be tried again. */
  async #take(message: JsMsg): Promise<number | undefined> {
    const { bus, settings, signal, carries } = this.session;
    if (isEcho(message) || !carries(message.subject)) return undefined;
    // A stream that is made anew counts from one again, so the time is part of the name.
    const id = `${message.seq}-${message.timestampNanos}`;
    let event: CloudEvent | undefined;
    try {
      event = eventIn(message, { source: `/nats/${settings.stream}`, id });
      if (this.workers.isAnswer(event)) await this.workers.hear(event, message.seq);
      else await enter(bus, withTicket(event));
    } catch (error) {
      if (!(error instanceof BusError)) throw error;
      // The lanes let go of their claims when a session ends, which is no reason to refuse an answer.
      signal.throwIfAborted();
      if (PASSING.includes(error.code)) return error.retryAfterMs ?? SECOND;
      await this.#refuse(message, `refused-${id}`, event, error);
    }
    return undefined;
  }

  async #refuse({ subject, seq }: JsMsg, id: string, event: CloudEvent | undefined, error: BusError): Promise<void> {
    const { settings, hubId, log } = this.session;
    const type = refusalSubject(settings);
    const ticketid = event?.attributes.ticketid?.toString().slice(0, MOST_TICKET_CHARACTERS);
    const data = new RawJson(JSON.stringify({ subject, sequence: seq, error: error.toFailure().error }));
    await store(
      this.session,
      { attributes: { id, source: sourceOf(hubId, settings.agent), type, ticketid }, data },
      id,
    );
    // The reason may quote the payload, so it stays out of the log.
    log.warn(`message ${seq} on ${quote(subject)} was refused (${error.code}): ${type} has the reason`);
  }
}

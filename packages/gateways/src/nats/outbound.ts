import { errorMessage, type Message, MIB, MINUTE, RESERVED_SENDER, type Task } from "@agentbus/protocol";
import { JetStreamApiError } from "@nats-io/jetstream";
import { InvalidArgumentError } from "@nats-io/transport-node";
import type { CloudEvent } from "../events/event.ts";
import { eventOf, taskIn } from "../events/leave.ts";
import type { BridgeOptions, Session } from "./session.ts";
import { type BridgeSettings, isForWorkers, storedSubjects } from "./settings.ts";
import { natsMessageOf } from "./wire.ts";

/** JetStream's codes for a message, or its headers, over the stream's limit. */
const TOO_LARGE = [10054, 10097];
/** Small enough for a slow link to carry within the time that the client allows a publish. */
const BATCH_BYTES = MIB;

/** Publishes an event into the stream, once for each `id`. Gives its sequence number. */
export async function store({ jetstream }: Session, event: CloudEvent, id: string): Promise<number> {
  const { subject, data, headers } = natsMessageOf(event);
  return (await jetstream.publish(subject, data, { headers, msgID: id })).seq;
}

/** Whether NATS will never take the message, however often it is tried. */
export function isUnfit(error: unknown): boolean {
  return (
    error instanceof InvalidArgumentError || (error instanceof JetStreamApiError && TOO_LARGE.includes(error.code))
  );
}

/** Makes the bridge's subscriptions those of its settings. Its mailbox then holds events for as long as NATS is away. */
export async function subscribe({ bus, settings, log }: BridgeOptions): Promise<void> {
  const wanted = storedSubjects(settings);
  const { subscriptions } = await bus.call("status", {});
  const changes = [
    ...subscriptions.filter((topic) => !wanted.includes(topic)).map((topic) => bus.call("unsubscribe", { topic })),
    ...wanted.filter((topic) => !subscriptions.includes(topic)).map((topic) => bus.subscribe({ topic })),
  ];
  for (const change of await Promise.allSettled(changes)) {
    if (change.status === "rejected") log.warn(`a subscription was refused: ${errorMessage(change.reason)}`);
  }
}

/** Whether a task's event would repeat what a native client said, or set native workers on a task that is unclaimed. */
export function staysOnBus(settings: BridgeSettings, topic: string, task: Task): boolean {
  if (topic.endsWith(".done") || topic.endsWith(".progress")) return task.worker === settings.agent;
  if (!topic.endsWith(".pending")) return false;
  const isAsDispatched = task.updated === task.created && task.attempts === undefined && task.approval === undefined;
  return isForWorkers(settings, topic) || (task.dispatcher === settings.agent && isAsDispatched);
}

async function relay(session: Session, message: Message): Promise<void> {
  const { bus, settings, hubId } = session;
  const { msg_group, topic, sender } = message;
  const refuse = (reason: string): Promise<unknown> => bus.call("reject", { msg_group, reason });
  if (topic === undefined || !session.carries(topic)) {
    // The outcome of a native planner's task also comes as an event.
    if (sender !== RESERVED_SENDER) await refuse("the NATS bridge carries only the topics in its settings");
    return;
  }
  const task = taskIn(message);
  if (task && staysOnBus(settings, topic, task)) return;
  await store(session, eventOf(hubId, message, task), msg_group).catch((error) => {
    if (!isUnfit(error)) throw error;
    return refuse(`NATS refused it: ${errorMessage(error)}`);
  });
}

/** Bus to NATS. A batch is acknowledged only once the stream has all of it, and the stream drops a repeat by its id. */
export async function relayToNats(session: Session): Promise<void> {
  const { bus, signal, log } = session;
  for (let since: string | undefined; ; ) {
    const { messages, cursor, missed } = await bus.receive(
      { since, wait_ms: MINUTE, max_bytes: BATCH_BYTES },
      { signal },
    );
    if (missed) log.warn(`${missed} events never reached NATS: the bridge's mailbox was full, or they expired`);
    await Promise.all(messages.map((message) => relay(session, message)));
    since = cursor;
  }
}

import { BusError, errorMessage, type FeedItem, type Message, MIB, timeOrderedId } from "@agentbus/protocol";
import type { Msg } from "@nats-io/transport-node";
import { messageOf } from "../events/enter.ts";
import { eventOf, taskIn } from "../events/leave.ts";
import { isUnfit, staysOnBus } from "./outbound.ts";
import { type Session, unlessAborted } from "./session.ts";
import { telemetrySubjects } from "./settings.ts";
import { eventIn, isEcho, natsMessageOf } from "./wire.ts";
import type { NativeWorkers } from "./workers.ts";

const MOST_UNDER_WAY = 1000;
const MOST_UNFLUSHED_BYTES = MIB;

/** Heartbeats, logs and progress, over core NATS in both directions. Nothing is stored, and nobody waits for it. */
export class Telemetry {
  #underWay = 0;
  #lost = 0;

  constructor(
    private readonly session: Session,
    private readonly workers: NativeWorkers,
  ) {}

  /** Resolves once both sides are listening. Gives the relays to run. */
  async start(): Promise<(() => Promise<void>)[]> {
    const { bus, connection, settings, signal, log } = this.session;
    const relays: (() => Promise<void>)[] = [];
    for (const topic of telemetrySubjects(settings)) {
      connection.subscribe(topic, {
        callback: (error, message) => void (error ? this.#lose(1, error.message) : this.#take(message)),
      });
      try {
        const feed = await bus.listen({ topic }, { signal });
        relays.push(() => this.#relay(feed));
      } catch (error) {
        if (!(error instanceof BusError) || error.code !== "policy_denied") throw error;
        log.warn(`some telemetry stays on the bus: ${error.message}`);
      }
    }
    await this.#flush();
    return relays;
  }

  async #relay(feed: AsyncIterable<FeedItem<Message>>): Promise<void> {
    const { connection, hubId, settings } = this.session;
    let unflushed = 0;
    for await (const item of feed) {
      if ("dropped" in item) {
        this.#lose(item.dropped, "NATS is slow");
        continue;
      }
      const { message } = item;
      const task = taskIn(message);
      if (message.sender === settings.agent || (task && staysOnBus(settings, message.topic ?? "", task))) continue;
      const { subject, data, headers } = natsMessageOf(eventOf(hubId, message, task));
      try {
        connection.publish(subject, data, { headers });
      } catch (error) {
        if (!isUnfit(error)) throw error;
        this.#lose(1, errorMessage(error));
      }
      // The client would buffer without end. While this waits, the hub's feed drops lines instead.
      unflushed += data.length;
      if (unflushed < MOST_UNFLUSHED_BYTES) continue;
      unflushed = 0;
      await this.#flush();
    }
  }

  /** The client never settles a flush whose connection is closed under it. */
  #flush(): Promise<void> {
    const { connection, signal } = this.session;
    return unlessAborted(connection.flush(), signal);
  }

  async #take(message: Msg): Promise<void> {
    const { bus, clock } = this.session;
    if (this.#underWay >= MOST_UNDER_WAY) return this.#lose(1, "the hub is busy");
    this.#underWay++;
    try {
      if (isEcho(message)) return;
      const event = eventIn(message, { source: "/nats", id: timeOrderedId(clock.now()) });
      if (this.workers.isAnswer(event)) await this.workers.hear(event);
      else await bus.send({ ephemeral: true, ...messageOf(event) });
    } catch (error) {
      this.#lose(1, error instanceof BusError ? error.code : "it is unreadable");
    } finally {
      this.#underWay--;
    }
  }

  /** Tells of the first loss, and then each time that the count has gained a digit. */
  #lose(count: number, why: string): void {
    const before = this.#lost;
    this.#lost += count;
    if (before > 0 && String(before).length === String(this.#lost).length) return;
    this.session.log.warn(`${this.#lost} lines of telemetry have been dropped (the last: ${why})`);
  }
}

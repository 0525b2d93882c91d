// Each subscriber has a consumer group that shows Kafka's tools how far it has read. The hub writes the groups and
// never reads them: Kafka expires their offsets, and the state store does not. Commits have connections of their own
// and run behind the acks, so that thousands of them hold up no send.
import { errorMessage, HOUR, SECOND } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import { withDeadline } from "../broker/health.ts";
import { brokerName } from "../broker/names.ts";
import { type Mailbox, mailbox } from "../mailbox.ts";
import type { Place } from "./backlog.ts";
import type { GroupOffset, KafkaClient } from "./client.ts";
import { type Committer, committerFor } from "./committer.ts";
import type { Home, Layout } from "./layout.ts";

const PAUSE_MS = SECOND;
const CLOSE_WAIT_MS = SECOND;
/** An offset that has not moved is committed again after this long, well before Kafka would expire it. */
const RENEW_MS = 6 * HOUR;
/** The most groups that one `refresh` or one flush takes on, so that idle subscribers cost the broker a bounded rate. */
const REFRESH_GROUPS = 2000;
/** The first commits on a cluster fail while Kafka creates its own offsets topic. */
const FAILURES_BEFORE_WARNING = 30;

const isAgents = ({ kind }: Mailbox): boolean => kind === "direct" || kind === "topic";

function groupOf(hubId: string, target: Mailbox): string {
  return brokerName([hubId, isAgents(target) ? "agent" : target.kind, target.tenant, target.name]);
}

/** A mailbox with nothing to read is at the end of its partition, whoever the last records were for. */
function offsetOf({ partition, place }: Home): GroupOffset {
  const [offset = partition.end] = partition.backlog.next(place, 0, 1);
  return { topic: partition.topic, index: partition.index, offset, metadata: `unread=${place.waiting}` };
}

export class Groups {
  /** Mailboxes whose groups are out of date, longest first. */
  readonly #stale = new Map<string, Mailbox>();
  readonly #dropped = new Set<string>();
  readonly #committed = new WeakMap<Place, GroupOffset & { time: number }>();
  readonly #committer: Committer;
  #timer: NodeJS.Timeout | undefined;
  #flushing: Promise<void> = Promise.resolve();
  #failures = 0;
  #phase: "open" | "closing" | "closed" = "open";

  constructor(
    private readonly client: KafkaClient,
    private readonly layout: Layout,
    private readonly context: BrokerContext,
  ) {
    this.#committer = committerFor(client, context);
  }

  touch(target: Mailbox): void {
    this.#stale.set(target.key, target);
    this.#schedule();
  }

  drop(target: Mailbox): void {
    this.#dropped.add(target.key);
    this.touch(target);
  }

  /** Takes on the groups that others' traffic has left behind, or that are due for renewal, oldest first. */
  refresh(): void {
    const now = this.context.clock.now();
    const due: [time: number, Mailbox][] = [];
    for (const home of this.layout.homes()) {
      const [last, next] = [this.#committed.get(home.place), offsetOf(home)];
      const current = last?.offset === next.offset && last.metadata === next.metadata && now - last.time < RENEW_MS;
      if (!current) due.push([last?.time ?? 0, home.place.mailbox]);
    }
    for (const [, target] of due.sort(([a], [b]) => a - b).slice(0, REFRESH_GROUPS)) this.touch(target);
  }

  /** What it cannot commit in a moment is left to the next start. */
  async close(): Promise<void> {
    clearTimeout(this.#timer);
    this.#phase = "closing";
    const flushed = this.#flushing.then(() => this.#flush());
    await withDeadline(flushed, CLOSE_WAIT_MS).catch(() => {});
    this.#phase = "closed";
    this.client.disconnect();
  }

  #schedule(): void {
    if (this.#timer || this.#phase !== "open" || this.#stale.size === 0) return;
    this.#timer = setTimeout(() => {
      this.#flushing = this.#flush().then(() => {
        this.#timer = undefined;
        this.#schedule();
      });
    }, PAUSE_MS).unref();
  }

  async #flush(): Promise<void> {
    const taken: Mailbox[] = [];
    try {
      for (const target of [...this.#stale.values()].slice(0, REFRESH_GROUPS)) {
        if (this.#phase === "closed") return;
        this.#stale.delete(target.key);
        taken.push(target);
        if (!this.client.connected) await this.client.connect();
        await this.#publish(target);
      }
      await this.#committer.finish();
      this.#failures = 0;
    } catch (error) {
      for (const target of taken) this.#stale.set(target.key, target);
      this.#committer.reset();
      this.client.disconnect();
      if (++this.#failures === FAILURES_BEFORE_WARNING) {
        this.context.warn(`Kafka's consumer groups show old offsets; no mail is affected (${errorMessage(error)})`);
      }
    }
  }

  async #publish(target: Mailbox): Promise<void> {
    const { tenant, name, key } = target;
    const group = groupOf(this.context.hubId, target);
    // kafkajs cannot delete one offset, so the group goes, and comes back if the agent has another mailbox.
    if (this.#dropped.has(key)) {
      await this.context.fence?.confirm();
      await this.client.deleteGroup(group);
    }
    this.#dropped.delete(key);
    const members = isAgents(target) ? [mailbox(tenant, "direct", name), mailbox(tenant, "topic", name)] : [target];
    const homes = members.flatMap((member) => this.layout.homeOf(member) ?? []);
    if (homes.length === 0) return;
    const offsets = homes.map(offsetOf);
    await this.#committer.commit(group, offsets);
    const time = this.context.clock.now();
    for (const [n, { place }] of homes.entries()) this.#committed.set(place, { ...(offsets[n] as GroupOffset), time });
  }
}

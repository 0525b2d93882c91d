import { MIB, MINUTE, Turns } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";
import { ByteCache } from "../broker/byte-cache.ts";
import { fewAtATime } from "../broker/few-at-a-time.ts";
import { deadMailbox, type Mailbox } from "../mailbox.ts";
import type { Connector } from "./connector.ts";
import { MailboxQueue, type QueueSurroundings } from "./mailbox-queue.ts";
import { QueueCount } from "./queue-count.ts";
import { loadQueues, saveCounts, saveQueue } from "./queue-records.ts";
import type { NextSerial } from "./sequence.ts";
import type { Session } from "./session.ts";

const MAX_HELD_BYTES = 96 * MIB;
/** Well within the 30 minutes after which the broker closes a channel for holding a delivery. */
const MAX_HELD_TIME = 10 * MINUTE;

/** The mailboxes that exist, and the exchange and dead-letter queue of each tenant. */
export class Queues {
  readonly #queues = new Map<string, MailboxQueue>();
  readonly #tenants = new Set<string>();
  readonly #uncounted = new Set<MailboxQueue>();
  readonly #around: QueueSurroundings;

  constructor(
    private readonly context: BrokerContext,
    private readonly connector: Connector,
    private readonly nextSerial: NextSerial,
  ) {
    const holders = new ByteCache<MailboxQueue, undefined>(MAX_HELD_BYTES, (queue) => void queue.release());
    this.#around = { context, connector, holders, turns: new Turns() };
  }

  get all(): MailboxQueue[] {
    return [...this.#queues.values()];
  }

  get tenants(): string[] {
    return [...this.#tenants];
  }

  get({ key }: Mailbox): MailboxQueue | undefined {
    return this.#queues.get(key);
  }

  async load(otherTenants: readonly string[]): Promise<void> {
    const lastSerial = this.nextSerial();
    for (const { mailbox, record, count } of await loadQueues(this.context.state)) {
      const queue = new MailboxQueue(mailbox, record, this.#around, new QueueCount(count ?? 0, lastSerial));
      this.#queues.set(mailbox.key, queue);
      this.#tenants.add(mailbox.tenant);
      if (count === undefined) this.#uncounted.add(queue);
    }
    for (const tenant of otherTenants) this.#tenants.add(tenant);
  }

  /** A publish to a missing queue is still confirmed, so everything is declared again before a session is used. */
  async restore(session: Session): Promise<void> {
    await fewAtATime(this.#tenants, (tenant) => this.#declareTenant(session, tenant));
    await fewAtATime(this.all, async (queue) => {
      await (this.#uncounted.has(queue) ? queue.discover(session) : queue.declare(session));
      this.#uncounted.delete(queue);
    });
  }

  async addTenant(session: Session, tenant: string): Promise<void> {
    if (!this.#tenants.has(tenant)) await this.#declareTenant(session, tenant);
    this.#tenants.add(tenant);
  }

  /** Creates the mailbox, or declares its queue again. */
  async declare(session: Session, mailbox: Mailbox): Promise<void> {
    const existing = this.get(mailbox);
    if (existing) await existing.declare(session);
    else await this.#create(session, mailbox, true);
  }

  async drop(session: Session, queue: MailboxQueue): Promise<void> {
    await queue.retire(async () => {
      await session.admin((channel) => channel.deleteQueue(queue.name));
      await saveQueue(this.context.state, queue.mailbox, null);
      this.#queues.delete(queue.mailbox.key);
    });
    if (queue.mailbox.kind === "dead") await this.#declareTenant(session, queue.mailbox.tenant);
  }

  /** Gives back deliveries that have been held for long, and takes note of what others did to the queues. */
  async audit(session: Session): Promise<void> {
    const overdue = this.context.clock.now() - MAX_HELD_TIME;
    await fewAtATime(this.all, (queue) =>
      queue.heldSince !== undefined && queue.heldSince <= overdue ? queue.release() : queue.audit(session),
    );
  }

  /** The dead mailbox of a tenant comes to exist also when the broker puts something in its queue. */
  async adoptDeadLetters(session: Session, tenant: string): Promise<void> {
    const [dead, { topology }] = [deadMailbox(tenant), this.connector];
    if (this.get(dead) || (await topology.inspect(session, topology.queue(dead)))?.messageCount === 0) return;
    await this.#create(session, dead, false);
  }

  /** Stores each queue's count, by which the next start can tell what went missing meanwhile. */
  saveCounts(): Promise<void> {
    return saveCounts(
      this.context.state,
      this.all.map(({ mailbox, count }) => [mailbox.key, count.stored]),
    );
  }

  async #declareTenant(session: Session, tenant: string): Promise<void> {
    await this.connector.topology.declareExchange(session, tenant);
    if (!this.get(deadMailbox(tenant))) await this.#create(session, deadMailbox(tenant), false);
  }

  async #create(session: Session, mailbox: Mailbox, evenIfEmpty: boolean): Promise<void> {
    // The dead-letter queue stands before its mailbox is recorded, so its type cannot follow a setting that may change.
    const type = mailbox.kind === "dead" ? "quorum" : this.context.settings.rabbitmq.queue_type;
    const count = new QueueCount(0, this.nextSerial());
    const queue = new MailboxQueue(mailbox, { type, gaps: [], foreign: 0 }, this.#around, count);
    await queue.declare(session);
    if (!evenIfEmpty && count.stored === 0) return;
    await saveQueue(this.context.state, mailbox, queue.record);
    this.#queues.set(mailbox.key, queue);
  }
}

import { type Burial, type Header, headerOf, type Mailbox, type Parts, type Readable } from "@agentbus/core";
import { BusError, DAY, RawJson, RESERVED_SENDER, splitAddress } from "@agentbus/protocol";

/** An entry of an outbox that will not cross its link. */
export interface Return extends Pick<Burial, "reason" | "detail"> {
  readonly entry: Readable;
  /** The peer's filters turned it away: a matter of the link's settings, and no fault of its sender. */
  readonly filtered?: boolean;
}

// A link that exports more than its peer imports would otherwise turn a busy topic into dead letters without end.
const FILTERED_LETTERS_A_DAY = 100;

/** Makes dead letters of what a link could not deliver, and tells the senders. */
export class Returns {
  readonly #filtered = new Map<string, { total: number; day: number; today: number }>();

  constructor(private readonly parts: Parts) {}

  filteredFrom({ key }: Mailbox): number {
    return this.#filtered.get(key)?.total ?? 0;
  }

  /** Repeating it adds no second letter and no second notice. */
  async file(mailbox: Mailbox, returns: readonly Return[]): Promise<void> {
    const burials = returns
      .filter(({ filtered }) => !filtered || this.#countFiltered(mailbox) <= FILTERED_LETTERS_A_DAY)
      .map(({ entry, reason, detail }) => {
        return {
          reason,
          detail,
          mailbox,
          stamp: entry.stamp,
          message: entry.type === "record" ? entry.body : undefined,
        };
      });
    if (burials.length > 0) await this.parts.deadLetters.bury(mailbox.tenant, burials);

    // A sender hears of each direct message, and once a batch of each topic.
    const notices = new Map<string, { header: Header; first: Return; count: number }>();
    for (const each of returns) {
      if (each.filtered || each.entry.type !== "record") continue;
      const header = headerOf(each.entry.body);
      const key = `${header.sender} ${header.topic ?? header.msg_group}`;
      const notice = notices.get(key) ?? { header, first: each, count: 0 };
      notices.set(key, { ...notice, count: notice.count + 1 });
    }
    await Promise.all(
      [...notices.values()].map(({ header, first, count }) => this.#tell(mailbox, header, first, count)),
    );
  }

  #countFiltered({ key }: Mailbox): number {
    const day = Math.floor(this.parts.context.clock.now() / DAY);
    const before = this.#filtered.get(key);
    const today = before?.day === day ? before.today + 1 : 1;
    this.#filtered.set(key, { total: (before?.total ?? 0) + 1, day, today });
    return today;
  }

  async #tell(mailbox: Mailbox, header: Header, { entry, reason, detail }: Return, count: number): Promise<void> {
    const { msg_group, sender, to, topic, thread = msg_group } = header;
    const { name, hub } = splitAddress(sender);
    // Hubs do not answer hubs, or two that refuse each other would never stop.
    if (name === RESERVED_SENDER) return;
    // As a reply it ends an `ask`. A topic's question may still be answered from elsewhere.
    const place = topic === undefined ? { reply_to: msg_group, thread } : { quiet: true };
    await this.parts.intake
      .accept({
        tenant: mailbox.tenant,
        header: { sender: RESERVED_SENDER, to: sender, scope: hub === undefined ? "private" : "commons", ...place },
        payload: new RawJson(
          JSON.stringify({ undelivered: msg_group, to, topic, count, hub: mailbox.name, reason, detail }),
        ),
        meta: new RawJson('{"kind":"undelivered"}'),
        once: { key: `told/${entry.stamp}/${mailbox.key}`, lastsMs: DAY },
      })
      .catch((error) => {
        // With no route back to the sender, the dead letter has to do.
        if (!(error instanceof BusError && error.code === "unknown_hub")) throw error;
      });
  }
}

import { MIB, RESERVED_SENDER, SECOND, Turns } from "@agentbus/protocol";
import { mailbox } from "@agentbus/storage";
import type { Parts } from "../parts.ts";

const PAGE = 200;

/** Reads the hub's own mailbox in each tenant, as an agent would: a message is acknowledged once it has been acted on. */
export class HubMail {
  readonly #turns = new Turns();
  /** The tenants for which a reading has yet to begin. */
  readonly #queued = new Set<string>();
  readonly #readings = new Set<Promise<void>>();
  #cancelRetry: (() => void) | undefined;
  #stopped = false;

  constructor(
    private readonly parts: Parts,
    private readonly act: (tenant: string, message: string) => Promise<void>,
  ) {
    // A router sees each message on its way in. This one only takes note.
    parts.intake.addRouter((tenant, { to }) => {
      if (to === RESERVED_SENDER) this.#read(tenant);
      return [];
    });
  }

  readAll(): void {
    for (const { tenant, kind, name } of this.parts.context.storage.log.mailboxes()) {
      if (kind === "direct" && name === RESERVED_SENDER) this.#read(tenant);
    }
  }

  #read(tenant: string): void {
    if (this.#queued.has(tenant) || this.#stopped) return;
    this.#queued.add(tenant);
    const reading = this.#turns
      .take(tenant, () => this.#drain(tenant))
      .catch((error) => this.#retryLater(error))
      .finally(() => this.#readings.delete(reading));
    this.#readings.add(reading);
  }

  async #drain(tenant: string): Promise<void> {
    const { deliveries, mailboxes } = this.parts;
    const own = mailbox(tenant, "direct", RESERVED_SENDER);
    // The message that was noted is committed later in this same tick.
    await Promise.resolve();
    this.#queued.delete(tenant);
    await deliveries.settled();
    while (!this.#stopped) {
      const page = await mailboxes.read(own, PAGE, 4 * MIB);
      const last = page.at(-1);
      if (!last) return;
      const acts = page.flatMap((entry) => (entry.type === "record" ? this.act(tenant, entry.body) : []));
      await Promise.allSettled(acts);
      await Promise.all(acts);
      await (await mailboxes.ack(own, last.stamp)).stored;
    }
  }

  #retryLater(error: unknown): void {
    const { clock, events } = this.parts.context;
    if (this.#stopped) return;
    events.emit("fault", { during: "reading other hubs' news of tasks", error });
    this.#cancelRetry ??= clock.after(5 * SECOND, () => {
      this.#cancelRetry = undefined;
      this.readAll();
    });
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelRetry?.();
    await Promise.all(this.#readings);
  }
}

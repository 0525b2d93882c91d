import { hostname } from "node:os";
import { AgentBus } from "@agentbus/client";
import { AgentTransport } from "@agentbus/client/bridge";
import { Batches } from "@agentbus/client/tools";
import { BusError, quote } from "@agentbus/protocol";
import { Attention } from "./attention.ts";
import type { HubAccess } from "./hub-access.ts";
import type { LoopGuard } from "./loop-guard.ts";
import type { NameHold } from "./names.ts";

/** One name on the bus, with the connection that acts as it. */
export class Seat {
  readonly bus: AgentBus;
  readonly batches: Batches;
  readonly attention: Attention;
  #held = false;

  constructor(
    readonly agent: string,
    private readonly hold: NameHold,
    private readonly provider: string | undefined,
    { find }: HubAccess,
    guard: LoopGuard,
  ) {
    this.bus = new AgentBus(new AgentTransport(find, agent), { agent, retryMs: 8000 });
    this.batches = new Batches(this.bus);
    this.attention = new Attention(this.bus, agent, this.batches, guard);
  }

  /** Whether this process is the one that has the name. */
  get held(): boolean {
    return this.#held;
  }

  /** Takes the name, or keeps it and stays online. Rejects with `conflict` while another live process has it. */
  async claim(retryMs?: number): Promise<void> {
    const { agent, provider, hold } = this;
    try {
      const profile = this.#held ? {} : { provider, host: hostname() };
      await this.bus.call("register", { ...profile, instance: hold.instance }, { retryMs });
    } catch (error) {
      if (!(error instanceof BusError && error.code === "conflict")) throw error;
      this.#held = false;
      throw new BusError(
        "conflict",
        `another live process holds the name ${quote(agent)}: tell your user, who can close that one, or give you another name to pass to bus_join`,
      );
    }
    if (!this.#held) hold.note();
    this.#held = true;
  }

  /** Goes offline. The mail and subscriptions stay. */
  async leave(): Promise<void> {
    if (this.held) await this.bus.call("leave", {}, { retryMs: 0 }).catch(() => {});
    this.#held = false;
    await this.bus.close();
  }
}

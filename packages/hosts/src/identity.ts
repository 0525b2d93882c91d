import { isWithin, type ToolContext } from "@agentbus/client/tools";
import { agentName, BusError, quote, Turns } from "@agentbus/protocol";
import { type Conversation, readConversation, writeConversation } from "./conversations.ts";
import type { HostName } from "./host-table.ts";
import type { HubAccess, HubChoice } from "./hub-access.ts";
import type { LoopGuard } from "./loop-guard.ts";
import { freshName, NameHold, noteChosen, wasChosen } from "./names.ts";
import { Seat } from "./seat.ts";

export interface IdentityOptions extends Pick<HubChoice, "home" | "url"> {
  host?: HostName;
  /** The name that the user gave. */
  agent?: string;
  /** The folder that the host works in. */
  project: string;
}

const OWNER_NAME = "owner";

/** Which conversation a bridge serves, and the seat of its name. Changes take turns, so two calls never take two seats. */
export class Identity {
  #session: string | undefined;
  #conversation: Conversation | undefined;
  #seat: { name: string; seat: Seat } | undefined;
  readonly #turns = new Turns();

  constructor(
    private readonly options: IdentityOptions,
    private readonly access: HubAccess,
    private readonly guard: LoopGuard,
  ) {}

  get session(): string | undefined {
    return this.#session;
  }

  /** The seat as it is, held or not. */
  get seat(): Seat | undefined {
    return this.#seat?.seat;
  }

  /**
   * The hub's operator may later give a teammate the name that a model chose, and with it the names under that. Those
   * are the model's only if its name is itself under the user's own.
   */
  get reach(): ToolContext["reach"] {
    return this.#current().chosen && !this.seat?.agent.includes("/") ? "self" : "family";
  }

  /** A name that was taken before the host said which conversation this is goes with it, unless that has its own. */
  enter(session: string, { isStart = false } = {}): void {
    if (session === this.#session && !isStart) return;
    const { home, host, agent } = this.options;
    const unplaced = this.#session === undefined ? this.#conversation : undefined;
    this.#session = session;
    // In Codex a given name is the daemon's, not this thread's, so a resumed thread keeps its own.
    if (!agent || host === "codex") this.#conversation = readConversation(home, session) ?? unplaced;
    this.#remember(this.#current());
  }

  #current(): Conversation {
    const { home, agent, project } = this.options;
    this.#conversation ??= agent ? { name: agent, given: true } : { name: freshName(home, project) };
    return this.#conversation;
  }

  #remember(conversation: Conversation): void {
    this.#conversation = conversation;
    if (this.#session !== undefined) writeConversation(this.options.home, this.#session, conversation);
  }

  /** From here on the model may have read what peers wrote, so nothing that it says changes who it is. */
  fix(): void {
    if (!this.#current().fixed) this.#remember({ ...this.#current(), fixed: true });
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#turns.take("seat", work);
  }

  #seatFor(agent: string): Seat {
    const { home, url = "", host } = this.options;
    const hold = new NameHold(home, agent, url);
    return new Seat(agent, hold, host, this.access, this.guard);
  }

  async #ownSeat(): Promise<Seat> {
    const { name } = this.#current();
    if (this.#seat?.name !== name) {
      const agent = await this.access.allowedName(agentName(name));
      await this.#seat?.seat.leave();
      this.#seat = { name, seat: this.#seatFor(agent) };
    }
    return this.#seat.seat;
  }

  /** The seat of the current conversation, once this process holds it. `afresh` asks the hub even if it did before. */
  held({ afresh = false, retryMs }: { afresh?: boolean; retryMs?: number } = {}): Promise<Seat> {
    return this.#inTurn(async () => {
      const seat = await this.#ownSeat();
      if (afresh || !seat.held) await seat.claim(retryMs);
      return seat;
    });
  }

  /** It asks from the `old` seat, since a call under the new name would itself put that on the roster. */
  async #isAnothers(agent: string, old: Seat): Promise<boolean> {
    const inUse = (await old.bus.roster()).roster.filter(({ agent_id }) => isWithin(agent, agent_id));
    const { home, url = "" } = this.options;
    if (!wasChosen(home, agent, url)) return inUse.length > 0 || this.access.hasToken(agent);
    // Such a name has no sub-agents, so any that are there are a teammate's, as in `dana/shop-otter-k3f`.
    return !agent.includes("/") && inUse.some(({ agent_id }) => agent_id !== agent);
  }

  /** Takes the name that a model asks for in its first call: a new one, or one that was asked for here before. */
  rename(asked: string): Promise<void> {
    return this.#inTurn(async () => {
      const { home, url = "" } = this.options;
      const old = await this.#ownSeat();
      const name = agentName(asked);
      const agent = await this.access.allowedName(name);
      if (agent === old.agent || name.startsWith(`${old.agent}/`)) return;
      const refuse = (why: string): BusError =>
        new BusError(
          "forbidden",
          `${why}, so you stay ${quote(old.agent)}: your user can start you with AGENT_BUS_AGENT=${name}`,
        );
      const { fixed, given } = this.#current();
      if (fixed) throw refuse("this conversation's name is settled");
      // The owner's mail and a teammate's names are not a model's to take, whether or not they are on the roster yet.
      if (agent === OWNER_NAME) throw refuse(`${quote(agent)} is the hub's owner`);
      if (name.includes("/") && !(await this.access.isUnderSubject(agent)))
        throw refuse(`a name with "/" belongs to the agent or person before it`);
      await old.claim().catch((error) => {
        if (error.code !== "conflict") throw error;
      });
      if (old.held && given) throw refuse("your user has named you");
      if (old.held && (await old.bus.call("peek", {})).unread > 0) throw refuse("mail has come for your present name");
      if (await this.#isAnothers(agent, old)) throw refuse(`${quote(agent)} is another agent's name`);
      const seat = this.#seatFor(agent);
      await seat.claim().catch(async (error) => {
        await seat.leave();
        throw error;
      });
      noteChosen(home, agent, url);
      this.#seat = { name, seat };
      this.#remember({ name, chosen: true });
      await old.leave();
    });
  }
}

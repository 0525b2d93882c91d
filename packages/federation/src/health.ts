import { type Clock, formatTime } from "@agentbus/protocol";
import type { LinkStatus } from "@agentbus/protocol/actions";
import { MOST_REASON_CHARACTERS } from "./outbox.ts";

export type LinkState = LinkStatus["state"];

/** How a link is doing, from what each of its loops last saw. */
export class Health {
  readonly #troubles = new Map<string, "paused" | "down">();
  #lastContact: number | undefined;
  #lastError: LinkStatus["last_error"];
  #reported: LinkState = "connecting";

  constructor(
    private readonly clock: Clock,
    private readonly onChange: (state: LinkState, cause: string | undefined) => void,
  ) {}

  get state(): LinkState {
    const troubles = [...this.#troubles.values()];
    if (troubles.includes("down")) return "down";
    if (troubles.length > 0) return "paused";
    return this.#lastContact === undefined ? "connecting" : "up";
  }

  get lastContact(): number | undefined {
    return this.#lastContact;
  }

  describe(): Pick<LinkStatus, "state" | "last_error" | "last_contact"> {
    const last_contact = this.#lastContact === undefined ? undefined : formatTime(this.#lastContact);
    return { state: this.state, last_error: this.#lastError, last_contact };
  }

  worked(activity: string): void {
    this.#lastContact = this.clock.now();
    this.clear(activity);
  }

  /** The activity has no trouble, though it has nothing new to say of the peer. */
  clear(activity: string): void {
    this.#troubles.delete(activity);
    this.#report();
  }

  failed(activity: string, trouble: "paused" | "down", message: string): void {
    this.#troubles.set(activity, trouble);
    this.#lastError = { message: message.slice(0, MOST_REASON_CHARACTERS), time: formatTime(this.clock.now()) };
    this.#report();
  }

  #report(): void {
    const { state } = this;
    if (state === this.#reported) return;
    this.#reported = state;
    this.onChange(state, state === "up" ? undefined : this.#lastError?.message);
  }
}

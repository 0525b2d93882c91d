import { BusError } from "@agentbus/protocol";
import { forgetConversation, readConversation, writeConversation } from "./conversations.ts";
import type { Participant } from "./participant.ts";

// One Codex daemon serves all of a user's terminals, and gives the threads of one folder the same bridge. A thread that
// is closed or cleared ends only a minute later, and nothing says which thread a clear has replaced.

/** When a thread was made: its id is a version 7 UUID. */
const madeAt = (thread: string): number => Number.parseInt(thread.replace("-", "").slice(0, 12), 16);

/** The conversations that share a bridge in Codex. */
export class CodexThreads {
  readonly #live = new Map<string, Participant>();
  readonly #ended = new Map<string, number>();
  /** For a thread that is taken to have been cleared, the one that went on under its name. */
  readonly #heirs = new Map<string, string>();

  constructor(
    private readonly home: string,
    private readonly create: () => Participant,
  ) {}

  get all(): Participant[] {
    return [...this.#live.values()];
  }

  knows(thread: string): boolean {
    return this.#live.has(thread) || this.#heirs.has(thread);
  }

  #move(from: string, to: string): void {
    const participant = this.#live.get(from);
    this.#live.delete(from);
    this.#ended.delete(from);
    if (participant) this.#live.set(to, participant);
  }

  of(thread: string): Participant {
    const heir = this.#heirs.get(thread);
    if (heir !== undefined) {
      // It speaks again, so the name is still its own, and the other thread gets a new one.
      this.#heirs.delete(thread);
      this.#move(heir, thread);
      forgetConversation(this.home, heir);
    }
    const participant = this.#live.get(thread) ?? this.create();
    this.#live.set(thread, participant);
    this.#ended.delete(thread);
    participant.identity.enter(thread);
    return participant;
  }

  /** For a call that does not name its thread. */
  only(): Participant {
    if (this.#live.size <= 1) return this.all[0] ?? this.#unnamed();
    throw new BusError("conflict", "Codex did not say which of this folder's threads made the call: try it again");
  }

  #unnamed(): Participant {
    const participant = this.create();
    this.#live.set("", participant);
    return participant;
  }

  /** A thread that a clear has made takes the name of the one before it, if that can be only one. */
  cleared(thread: string): void {
    const time = madeAt(thread);
    const live = [...this.#live].flatMap(([id, { hooked }]) => (hooked ? id : []));
    const ended = [...this.#ended].flatMap(([id, end]) => (end >= time ? id : []));
    const [previous, another] = [...live, ...ended].filter((id) => madeAt(id) < time);
    const conversation = previous && !another ? readConversation(this.home, previous) : undefined;
    if (!previous || !conversation || this.#live.has(thread)) return;
    writeConversation(this.home, thread, conversation);
    if (this.#live.has(previous)) this.#heirs.set(previous, thread);
    this.#move(previous, thread);
  }

  async end(thread: string): Promise<void> {
    const participant = this.#live.get(thread);
    this.#live.delete(thread);
    this.#heirs.delete(thread);
    if (participant) this.#ended.set(thread, Date.now());
    await participant?.close();
  }
}

import { BusError } from "@agentbus/protocol";
import type { Participant } from "./participant.ts";

/**
 * The conversations that share a bridge in Codex, whose one daemon serves all of a user's terminals. A thread that a
 * clear has made starts afresh: nothing says which thread it replaces, and a guess could give it another's mail.
 */
export class CodexThreads {
  readonly #live = new Map<string, Participant>();

  constructor(private readonly create: () => Participant) {}

  get all(): Participant[] {
    return [...this.#live.values()];
  }

  knows(thread: string): boolean {
    return this.#live.has(thread);
  }

  #participant(thread: string): Participant {
    const participant = this.#live.get(thread) ?? this.create();
    this.#live.set(thread, participant);
    return participant;
  }

  of(thread: string): Participant {
    const participant = this.#participant(thread);
    participant.identity.enter(thread);
    return participant;
  }

  /** For a call that does not name its thread. */
  only(): Participant {
    if (this.#live.size <= 1) return this.all[0] ?? this.#participant("");
    throw new BusError("conflict", "Codex did not say which of this folder's threads made the call: try it again");
  }

  async end(thread: string): Promise<void> {
    const participant = this.#live.get(thread);
    this.#live.delete(thread);
    await participant?.close();
  }
}

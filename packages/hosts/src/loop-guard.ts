import type { Chain } from "@agentbus/client/tools";
import { type Message, RawJson, stringify } from "@agentbus/protocol";

export const DEFAULT_MAX_CHAIN = 20;

const MARK = "agentbus_chain";

const labelsOf = (meta: unknown): Record<string, unknown> | null => JSON.parse(stringify(meta));

function markOf({ meta }: Message): number | undefined {
  const mark = labelsOf(meta)?.[MARK];
  return Number.isInteger(mark) && (mark as number) > 0 ? (mark as number) : undefined;
}

/**
 * Counts the messages in a row that agents have sent each other with no person speaking. Each message carries the count
 * in its `meta`, so it follows a loop through any number of agents and hubs, and a request that a person has just caused
 * still wakes an agent that has served hundreds. A sender that marks nothing is taken to continue this agent's own chain.
 */
export class LoopGuard implements Chain {
  #length = 0;
  #seen = new Set<string>();

  constructor(readonly bound: number) {}

  /** Mail that is `waiting` when a person speaks is theirs to take up, and starts afresh. */
  humanSpoke(waiting: readonly Message[] = []): void {
    this.#length = 0;
    this.#seen = new Set(waiting.map(({ msg_group }) => msg_group));
  }

  #isSeen({ msg_group }: Message): boolean {
    return this.#seen.has(msg_group);
  }

  /** The length of the shortest chain that ends in one of these. Mail that was not examined counts as unmarked. */
  lengthOf(messages: readonly Message[]): number {
    const lengths = messages.map((message) => (this.#isSeen(message) ? 1 : (markOf(message) ?? this.#length + 1)));
    return lengths.length > 0 ? Math.min(...lengths) : this.#length + 1;
  }

  /** The agent is being sent to its mail by a chain of this length. */
  follow(length: number): void {
    this.#length = length;
  }

  read(messages: readonly Message[]): void {
    const marks = messages.map((message) => (this.#isSeen(message) ? 0 : (markOf(message) ?? 0)));
    this.#length = Math.max(this.#length, ...marks);
  }

  mark(meta: unknown): { meta: unknown; warning?: string } {
    const length = this.#length + 1;
    const text = meta === undefined ? "{}" : stringify(meta);
    // What is no object is left for the hub to refuse. Of two equal keys the last counts, so this one goes last.
    if (!text.startsWith("{")) return { meta };
    const marked = new RawJson(`${text.slice(0, -1)}${/^\{\s*\}$/.test(text) ? "" : ","}"${MARK}":${length}}`);
    if (length <= this.bound) return { meta: marked };
    const warning = `It is stored, but wakes nobody: agents have now exchanged over ${this.bound} messages in a row with no person speaking. End your turn and tell your user where things stand.`;
    return { meta: marked, warning };
  }
}

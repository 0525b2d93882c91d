import type { Message } from "@agentbus/client";

/** `unknown`: no try was accepted, and at least one got no answer that rules out its being stored. */
export type Outcome = "accepted" | "refused" | "unknown";

/** One message, with all its tries under one idempotency key. */
export interface Send {
  readonly payload: string;
  readonly writer: string;
  /** The readers that it is meant for. */
  recipients: string[];
  outcome: Outcome;
  /** How many tries ended in doubt. */
  doubts: number;
  msgGroup?: string;
  /** Where its first and last try stand among all the tries of its writer. */
  readonly firstTry: number;
  lastTry: number;
}

/** What the writers did, by payload, and what each reader got, in order. */
export interface History {
  readonly sends: Map<string, Send>;
  readonly mail: Map<string, Message[]>;
}

/** How many copies of a message, beyond the first, the promise allows this reader. */
export type SpareCopies = (reader: string, send: Send, msgGroup: string) => number;

export interface Anomaly {
  kind: "lost" | "never sent" | "refused but delivered" | "duplicate" | "changed id" | "out of order";
  reader: string;
  detail: string;
}

const brief = (payload: unknown) => JSON.stringify(payload).slice(0, 60);

function* checkMailbox({ sends, mail }: History, reader: string, spareCopies: SpareCopies): Generator<Anomaly> {
  const copies = new Map<Send, Message[]>();
  /** For each writer and mailbox, the message so far that was first tried last. */
  const latest = new Map<string, Send>();
  for (const message of mail.get(reader) ?? []) {
    const anomaly = (kind: Anomaly["kind"], more = "") => ({ kind, reader, detail: brief(message.payload) + more });
    const send = sends.get(message.payload as string);
    if (!send?.recipients.includes(reader) || message.sender.split("@")[0] !== send.writer) {
      yield anomaly("never sent", ` from ${message.sender}`);
      continue;
    }
    const earlier = copies.get(send) ?? [];
    copies.set(send, [...earlier, message]);
    const id = send.msgGroup ?? earlier[0]?.msg_group ?? message.msg_group;
    if (send.outcome === "refused") yield anomaly("refused but delivered");
    else if (message.msg_group !== id) yield anomaly("changed id", ` is ${message.msg_group} and also ${id}`);
    const spare = spareCopies(reader, send, id);
    if (earlier.length > spare) yield anomaly("duplicate", `: copy ${earlier.length + 1} of at most ${spare + 1}`);
    if (earlier.length > 0 || message.replayed) continue;

    // A retried message may stand at any of its tries, and one left in doubt may arrive at any later time.
    const lane = `${send.writer} ${message.topic === undefined ? "direct" : "topic"}`;
    const ahead = latest.get(lane);
    if (!ahead || send.firstTry > ahead.firstTry) latest.set(lane, send);
    else if (send.outcome === "accepted" && send.lastTry < ahead.firstTry) {
      yield anomaly("out of order", ` came after ${brief(ahead.payload)}`);
    }
  }
  for (const send of sends.values()) {
    if (send.outcome === "accepted" && send.recipients.includes(reader) && !copies.has(send)) {
      yield { kind: "lost", reader, detail: brief(send.payload) };
    }
  }
}

/** Every way in which the drained mailboxes break a promise. */
export function check(history: History, spareCopies: SpareCopies): Anomaly[] {
  return [...history.mail.keys()].flatMap((reader) => [...checkMailbox(history, reader, spareCopies)]);
}

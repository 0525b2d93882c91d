import { LONG_POLL_MS, type Message } from "@agentbus/protocol";
import type { AgentBus } from "./agent-bus.ts";

export interface MessagesOptions {
  /** Ends the loop once the message in hand is finished and acknowledged. */
  signal?: AbortSignal;
  /** At most this many messages are fetched at a time. */
  limit?: number;
  /** Told of messages that will never come. Default: a process warning. */
  onMissed?(count: number): void;
}

/** A quick loop acknowledges a batch at a time. A slow one would repeat too much after a crash, so it does not wait. */
const LONGEST_UNACKNOWLEDGED_MS = 50;

function warnOfMissed(count: number): void {
  process.emitWarning(`${count} messages were missed: the mailbox was full, or they expired`, "AgentBusWarning");
}

/** The promises of a long wait are old to the collector, and would keep every message of their reply from dying young. */
export function takeMessages(batch: { messages: Message[] }): Message[] {
  return batch.messages.splice(0);
}

export async function* messages(
  bus: AgentBus,
  { signal, limit, onMissed = warnOfMissed }: MessagesOptions = {},
): AsyncGenerator<Message> {
  const isStopped = (): boolean => bus.closed || signal?.aborted === true;
  const patiently = { signal, retryMs: Number.POSITIVE_INFINITY };
  /** What the loop body has finished with and the hub may not know of. */
  let finished: { cursor: string; through?: string } | undefined;
  try {
    while (!isStopped()) {
      const batch = await bus.receive({ since: finished?.cursor, wait_ms: LONG_POLL_MS, limit }, patiently);
      const { cursor, missed } = batch;
      finished = undefined;
      if (missed) onMissed(missed);
      let acknowledgedAt = performance.now();
      for (const message of takeMessages(batch)) {
        if (isStopped()) return;
        if (finished && performance.now() - acknowledgedAt > LONGEST_UNACKNOWLEDGED_MS) {
          await bus.call("ack", finished, patiently);
          acknowledgedAt = performance.now();
        }
        yield message;
        finished = { cursor, through: message.msg_group };
      }
      finished = { cursor };
    }
  } catch (error) {
    // Only this function's own calls land here: an error in the loop body ends it as a `break` does.
    if (!isStopped()) throw error;
  } finally {
    if (finished && !bus.closed) await bus.ack(finished);
  }
}

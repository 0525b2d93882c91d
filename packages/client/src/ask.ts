import { type Input, LONG_POLL_MS, type Message, MINUTE } from "@agentbus/protocol";
import type { AgentBus } from "./agent-bus.ts";

export interface AskOptions {
  /** How long to wait for the reply. Default 60,000. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** The question is stored and may still be answered: `peek` with its id as `reply_to` finds the answer later. */
export class NoReply extends Error {
  override readonly name = "NoReply";

  constructor(
    readonly msgGroup: string,
    timeoutMs: number,
  ) {
    super(`no reply to ${msgGroup} within ${timeoutMs} ms`);
  }
}

export async function ask(
  bus: AgentBus,
  input: Input<"send">,
  { timeoutMs = MINUTE, signal }: AskOptions = {},
): Promise<Message> {
  const deadline = performance.now() + timeoutMs;
  const { msg_group } = await bus.send(input, { signal });
  const { agent_id, sender, tenant } = input;
  do {
    const wait_ms = Math.ceil(Math.min(Math.max(deadline - performance.now(), 0), LONG_POLL_MS));
    const { reply } = await bus.call("peek", { reply_to: msg_group, wait_ms, agent_id, sender, tenant }, { signal });
    if (reply) return reply;
  } while (performance.now() < deadline);
  throw new NoReply(msg_group, timeoutMs);
}

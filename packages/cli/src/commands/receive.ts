import { LONG_POLL_MS, SECOND } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { duration, wholeNumber } from "../frame/flags.ts";
import { messagesText } from "../frame/messages.ts";
import { note, print } from "../frame/output.ts";
import { stopSignal } from "../frame/signals.ts";

const ACK_RETRY_MS = 5 * SECOND;

/** The hub forgets what is acknowledged, so a file must hold all of it, on disk, by then. */
async function handOver(text: string): Promise<void> {
  const { fstatSync, writeFileSync, fsyncSync } = process.getBuiltinModule("node:fs");
  if (!fstatSync(1).isFile()) return print(text);
  // `process.stdout` reports no error when a full disk cuts a write short.
  writeFileSync(1, `${text}\n`);
  fsyncSync(1);
}

export const run = command({
  about:
    "A message is acknowledged only after it has been written out, and comes again if that fails.\n" +
    "What a pipe has taken counts as written, so use --limit instead of head. --json prints a line for each message.",
  flags: {
    wait: { value: "TIME", type: duration, help: "Wait this long for mail, and exit with 8 if none comes" },
    follow: { short: "f", help: "Keep printing mail as it comes, also across restarts of the hub" },
    limit: { value: "N", type: wholeNumber, help: "Stop after this many messages" },
    keep: { help: "Acknowledge nothing, so that the same messages come again" },
    ...CALL_FLAGS,
  },
  examples: [
    "agentbus receive --as bob",
    "agentbus receive --as bob --wait 5m --limit 1 --json",
    "agentbus receive --as bob --follow --json >> mail.jsonl",
  ],
  async run(flags) {
    const { follow, keep, wait, json } = flags;
    if (follow && (keep || wait !== undefined)) {
      throw new CommandError(`--follow does not go with ${keep ? "--keep" : "--wait"}: keep one`, "usage");
    }
    const bus = clientFor(flags);
    const signal = follow ? stopSignal() : undefined;
    const deadline = performance.now() + (follow ? Number.POSITIVE_INFINITY : (wait ?? 0));
    let printed = 0;
    let since: string | undefined;
    // The first call neither waits nor outlasts --retry, so that a wrong address shows at once.
    for (let patienceMs = 0; ; ) {
      const input = {
        since,
        wait_ms: Math.min(Math.ceil(patienceMs), LONG_POLL_MS),
        limit: flags.limit && flags.limit - printed,
      };
      const batch = await bus.receive(input, { signal, retryMs: patienceMs || undefined }).catch((error) => {
        if (!signal?.aborted) throw error;
      });
      if (!batch) return;
      const { messages, missed, cursor, more } = batch;
      if (missed) note(`${missed} messages were missed: the mailbox was full, or they expired.`);
      if (messages.length > 0) await handOver(messagesText(flags, messages));
      printed += messages.length;
      if (!keep && (messages.length > 0 || missed)) {
        since = cursor;
        await bus.call("ack", { cursor }, { retryMs: ACK_RETRY_MS }).catch((error) => {
          // The next receive waits for the hub, and acknowledges the batch then.
          if (!(follow && error.code === "unavailable" && printed !== flags.limit)) throw error;
        });
      }
      patienceMs = follow || printed === 0 ? Math.max(deadline - performance.now(), 0) : 0;
      if (printed === flags.limit || (keep && (printed > 0 || missed)) || (!more && patienceMs === 0)) {
        if (more && !json) note("More mail is waiting.");
        break;
      }
    }
    if (printed === 0 && wait !== undefined) throw new CommandError(`no mail came within ${wait} ms`, "timedOut");
    if (printed === 0 && !json) note("No mail.");
  },
});

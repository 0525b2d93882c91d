import { BusError } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { wholeNumber } from "../frame/flags.ts";
import { messagesText } from "../frame/messages.ts";
import { note, print } from "../frame/output.ts";
import { stopSignal } from "../frame/signals.ts";

export const run = command({
  args: ["[PATTERN]"],
  about:
    "It consumes nothing. It reconnects by itself, and says on standard error when it may have missed messages.\n" +
    "In a pattern, * is one segment and a final > is one or more. --json prints a line for each message.",
  flags: {
    direct: { help: "Also show the direct messages that you may see" },
    limit: { value: "N", type: wholeNumber, help: "Stop after this many messages" },
    ...CALL_FLAGS,
  },
  examples: ["agentbus tail --direct", "agentbus tail 'builds.>' --json"],
  async run(flags, [topic]) {
    const bus = clientFor(flags, { transport: "stream" });
    const signal = stopSignal();
    let left = flags.limit ?? Number.POSITIVE_INFINITY;
    let followed = false;
    while (!signal.aborted) {
      try {
        // `listen` tries once, so this call does the waiting for the hub.
        await bus.call("whoami", {}, { signal, retryMs: followed ? Number.POSITIVE_INFINITY : undefined });
        const feed = await bus.listen({ topic, direct: flags.direct }, { signal });
        note(
          followed
            ? "Reconnected. agentbus history has what was stored meanwhile."
            : `Following ${topic ?? "every topic"}${flags.direct ? " and direct messages" : ""}.`,
        );
        followed = true;
        for await (const item of feed) {
          if ("dropped" in item) note(`${item.dropped} messages were dropped here: the output is too slow for them.`);
          else await print(messagesText(flags, [item.message]));
          if (signal.aborted || ("message" in item && --left === 0)) return;
        }
      } catch (error) {
        if (signal.aborted) return;
        if (!(followed && error instanceof BusError && error.code === "unavailable")) throw error;
      }
      if (!signal.aborted) note("Lost the hub. Reconnecting.");
    }
  },
});

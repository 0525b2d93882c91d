import { formatTime, parseDuration } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { wholeNumber } from "../frame/flags.ts";
import { messagesText } from "../frame/messages.ts";
import { note, print } from "../frame/output.ts";

export const run = command({
  args: ["[PATTERN]"],
  about: "Gives the latest matches, read or not, oldest first. --json prints a line for each message.",
  flags: {
    with: { value: "NAME", help: "Only direct messages to or from this agent" },
    thread: { value: "ID", help: "Only this message and the replies under it" },
    text: { value: "TEXT", help: "Only messages that contain this, in any case" },
    after: { value: "WHEN", help: "Start after a message's id, an RFC 3339 time, or a while ago such as 10m" },
    limit: { value: "N", type: wholeNumber, help: "At most this many (default: 50)" },
    ...CALL_FLAGS,
  },
  examples: ["agentbus history 'builds.>' --after 10m", "agentbus history --as alice --with bob --text deploy"],
  async run(flags, [topic]) {
    const { thread, text, limit } = flags;
    const agoMs = parseDuration(flags.after ?? "");
    const after = agoMs === undefined ? flags.after : formatTime(Math.max(Date.now() - agoMs, 0));
    const input = { topic, with: flags.with, thread, text, after, limit };
    const { messages, more } = await clientFor(flags).call("history", input);
    if (messages.length > 0) await print(messagesText(flags, messages));
    else if (!flags.json) note("No messages.");
    if (!more) return;
    note(
      after
        ? `More follow: pass --after ${messages.at(-1)?.msg_group}`
        : "There are older ones: see --after and --limit.",
    );
  },
});

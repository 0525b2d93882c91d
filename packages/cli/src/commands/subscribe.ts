import { SECOND } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { duration } from "../frame/flags.ts";
import { safeText, show } from "../frame/output.ts";
import { counted } from "../frame/table.ts";

export const run = command({
  args: ["PATTERN"],
  about: "In a pattern, * is one segment and a final > is one or more. Put it in quotes, or the shell takes those.",
  flags: {
    replay: { value: "TIME", type: duration, help: "Also get the messages of this much of the past" },
    wake: { help: "Let its messages wake the agent" },
    ...CALL_FLAGS,
  },
  examples: ["agentbus subscribe --as bob 'builds.>'", "agentbus subscribe --as bob 'builds.*' --replay 1h"],
  async run(flags, [topic = ""]) {
    const replay_recent = flags.replay && Math.ceil(flags.replay / SECOND);
    const reply = await clientFor(flags).subscribe({ topic, replay_recent, wake: flags.wake });
    const replayed = flags.replay ? `, and replayed ${counted(reply.replayed, "message")}` : "";
    await show(flags, reply, () => `Subscribed to ${safeText(topic)}${replayed}.`);
  },
});

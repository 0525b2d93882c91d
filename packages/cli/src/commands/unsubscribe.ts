import { quote } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { safeText, show } from "../frame/output.ts";

export const run = command({
  args: ["PATTERN"],
  about: "What the subscription has delivered stays in the mailbox. Exits with 5 if there is no such subscription.",
  flags: CALL_FLAGS,
  examples: ["agentbus unsubscribe --as bob 'builds.>'"],
  async run(flags, [topic = ""]) {
    const reply = await clientFor(flags).call("unsubscribe", { topic });
    if (!reply.removed) {
      throw new CommandError(`there is no subscription to ${quote(topic)}: agentbus status lists yours`, "notFound");
    }
    await show(flags, reply, () => `Unsubscribed from ${safeText(topic)}.`);
  },
});

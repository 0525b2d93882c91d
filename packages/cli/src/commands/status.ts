import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { show } from "../frame/output.ts";
import { details, table } from "../frame/table.ts";

export const run = command({
  about: "Exits with 3 if no hub answers.",
  flags: CALL_FLAGS,
  examples: ["agentbus status", "agentbus status --retry 30s    # wait for a hub that is starting"],
  async run(flags) {
    const reply = await clientFor(flags).call("status", {});
    await show(flags, reply, () => {
      const hub = details({
        Hub: reply.hub,
        Backend: reply.log_backend,
        Durability: reply.durability.summary,
        Agents: `${reply.agents} (${reply.online} online)`,
        "Your subscriptions": reply.subscriptions.join(" ") || undefined,
      });
      const topics = table(reply.topics, { TOPIC: (row) => row.topic, SUBSCRIBERS: (row) => row.subscribers }, "");
      return `${hub}\n\n${topics}`.trimEnd();
    });
  },
});

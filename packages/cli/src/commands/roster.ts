import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { wholeNumber } from "../frame/flags.ts";
import { note, show } from "../frame/output.ts";
import { ago, clipped, table } from "../frame/table.ts";

export const run = command({
  flags: {
    capability: { value: "WORD", help: "Only agents with this capability" },
    provider: { value: "WORD", help: "Only agents of this provider" },
    online: { help: "Only agents that are online" },
    limit: { value: "N", type: wholeNumber, help: "At most this many" },
    ...CALL_FLAGS,
  },
  examples: ["agentbus roster", "agentbus roster --online --capability review --json"],
  async run(flags) {
    const { capability, provider, online: online_only, limit } = flags;
    const reply = await clientFor(flags).roster({ capability, provider, online_only, limit });
    await show(flags, reply, () =>
      table(
        reply.roster,
        {
          AGENT: (agent) => agent.agent_id,
          PRESENCE: (agent) => agent.presence,
          STATUS: (agent) => agent.status,
          SEEN: (agent) => ago(agent.last_seen),
          PROVIDER: (agent) => agent.provider,
          CAPABILITIES: (agent) => clipped(agent.capabilities.join(","), 40),
          SUMMARY: (agent) => clipped(agent.summary ?? ""),
        },
        "No agents.",
      ),
    );
    if (!flags.json && reply.total > reply.roster.length) note(`Showing ${reply.roster.length} of ${reply.total}.`);
  },
});

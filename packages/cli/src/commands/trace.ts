import type { Output } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { show } from "../frame/output.ts";
import { ago, details, table } from "../frame/table.ts";

type Recipient = Output<"trace">["recipients"][number];

const STATES: Record<Recipient["kind"], Record<Recipient["state"], string>> = {
  agent: { unread: "unread", acknowledged: "acknowledged", dead_letter: "dead letter" },
  link: { unread: "waiting to cross", acknowledged: "handed to the peer", dead_letter: "dead letter" },
};

export const run = command({
  args: ["MSG_GROUP"],
  about:
    "For its sender or an operator. A message has one id at every hub: to follow it on, trace it there with --url.",
  flags: CALL_FLAGS,
  examples: ["agentbus trace 1kbbf3ios0002tasg6fs87f"],
  async run(flags, [msg_group = ""]) {
    const reply = await clientFor(flags).call("trace", { msg_group });
    await show(flags, reply, () => {
      const { sender, to, topic, scope, created, federated_from } = reply.message;
      const heading = details({
        From: sender,
        To: to ?? `topic ${topic}`,
        Sent: `${created} (${ago(created)})`,
        Scope: scope,
        "Came by": federated_from && [...federated_from, "here"].join(" → "),
      });
      const recipients = table(
        reply.recipients,
        {
          RECIPIENT: ({ recipient }) => recipient,
          KIND: ({ kind }) => kind,
          STATE: ({ kind, state }) => STATES[kind][state],
          DETAIL: ({ since, reason }) => reason ?? (since && `queued ${ago(since)}`),
        },
        "It was queued for nobody: no agent or link had subscribed to its topic.",
      );
      return `${heading}\n\n${recipients}`;
    });
  },
});

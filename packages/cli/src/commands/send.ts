import { type Output, quote } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { rawJson, readInput, textOrInput } from "../frame/input.ts";
import { note, safeText, show } from "../frame/output.ts";
import { counted } from "../frame/table.ts";

async function payloadOf(text: string | undefined, data: string | undefined): Promise<unknown> {
  if (data !== undefined && text !== undefined) {
    throw new CommandError(`both ${quote(text)} and --data are given as the payload: keep one`, "usage");
  }
  if (data !== undefined) return rawJson(data === "-" ? await readInput() : data, "--data");
  return textOrInput(text, "there is nothing to send: give TEXT, --data or standard input");
}

function outcome(
  { msg_group, delivered, stored, duplicate, presence }: Output<"send">,
  to?: string,
  scope?: string,
): string {
  if (duplicate) return `${msg_group} was sent before with this key`;
  if (!stored) return `${msg_group} went to the live feed only`;
  const state = presence === "unknown" ? "not in the roster yet" : presence;
  if (to !== undefined) return safeText(`${msg_group} stored for ${to}${state ? ` (${state})` : ""}`);
  const abroad = scope?.toLowerCase() === "commons" ? " here, and for the links that export it" : "";
  return `${msg_group} stored for ${counted(delivered.length, "subscriber")}${abroad}`;
}

export const run = command({
  args: ["[RECIPIENT]", "[TEXT]"],
  about: "Without TEXT or --data, the text is standard input. Exit code 0 means that the hub has stored the message.",
  flags: {
    to: { value: "NAME", help: "The recipient, instead of the first argument" },
    topic: { value: "TOPIC", help: "Send to this topic instead of a recipient" },
    data: { value: "JSON", short: "d", help: "A JSON payload instead of text, or - to read it from standard input" },
    meta: { value: "JSON", help: "An object of your own labels" },
    "reply-to": { value: "ID", help: "The message that this answers" },
    key: { value: "KEY", help: "An idempotency key: running the command again with it adds nothing" },
    scope: { value: "SCOPE", help: "commons lets it reach linked hubs (default: private)" },
    quiet: { help: "Do not wake the recipient" },
    ephemeral: { help: "Only for those following the topic live; not stored" },
    ...CALL_FLAGS,
  },
  examples: [
    'agentbus send --as alice bob "The build is green"',
    `agentbus send --topic builds.done --data '{"id": 9007199254740993}'`,
    "git diff | agentbus send reviewer",
  ],
  async run(flags, args) {
    const { topic, data, meta, quiet, ephemeral } = flags;
    const [to, text, extra] = topic === undefined && flags.to === undefined ? args : [flags.to, ...args];
    if (to === undefined && topic === undefined) {
      throw new CommandError("RECIPIENT is missing: write agentbus send RECIPIENT TEXT, or give --topic", "usage");
    }
    if (extra !== undefined) {
      throw new CommandError(
        `${quote(extra)} is one argument too many: after --to or --topic, give only TEXT`,
        "usage",
      );
    }
    const reply = await clientFor(flags).send({
      to,
      topic,
      payload: await payloadOf(text, data),
      meta: meta && rawJson(meta, "--meta"),
      scope: flags.scope as "private" | "commons" | undefined,
      reply_to: flags["reply-to"],
      idempotency_key: flags.key,
      quiet,
      ephemeral,
    });
    await show(flags, reply, () => outcome(reply, to, flags.scope));
    if (flags.json) return;
    if (reply.did_you_mean?.length)
      note(`No agent ${to} is known yet: did you mean ${reply.did_you_mean.join(" or ")}?`);
    if (reply.skipped?.length) note(`Skipped, because their mailboxes are full: ${reply.skipped.join(", ")}`);
  },
});

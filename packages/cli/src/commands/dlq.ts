import { type DeadLetterReason, type Output, quote } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { confirmed } from "../frame/confirm.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { type FlagValues, wholeNumber } from "../frame/flags.ts";
import { group, type Run } from "../frame/group.ts";
import { payloadLines, readableMessage } from "../frame/messages.ts";
import { note, safeText, show } from "../frame/output.ts";
import { ago, clipped, counted, details, table } from "../frame/table.ts";

const FILTERS = {
  reason: { value: "REASON", help: "Only those with this reason, such as rejected or expired" },
  recipient: { value: "NAME", help: "Only those meant for this recipient" },
  text: { value: "TEXT", help: "Only those that contain this, in any case" },
} as const;

function filtersIn({ reason, recipient, text }: FlagValues<typeof FILTERS>): {
  reason?: DeadLetterReason;
  recipient?: string;
  text?: string;
} {
  return { reason: reason as DeadLetterReason | undefined, recipient, text };
}

const list = command({
  flags: {
    ...FILTERS,
    after: { value: "ID", help: "Start after this dead letter" },
    limit: { value: "N", type: wholeNumber, help: "At most this many (default: 50)" },
    ...CALL_FLAGS,
  },
  examples: ["agentbus dlq list", "agentbus dlq list --reason rejected --recipient bob --json"],
  async run(flags) {
    const reply = await clientFor(flags).call("read_dlq", {
      ...filtersIn(flags),
      after: flags.after,
      limit: flags.limit,
    });
    await show(flags, reply, () =>
      table(
        reply.dead_letters,
        {
          ID: (letter) => letter.id,
          FILED: (letter) => ago(letter.created),
          REASON: (letter) => letter.reason,
          SENDER: (letter) => letter.message?.sender,
          RECIPIENT: (letter) => letter.recipient,
          DETAIL: (letter) => clipped(letter.detail, 40),
          PAYLOAD: (letter) => clipped(letter.message ? payloadLines(letter.message.payload).join(" ") : "", 40),
        },
        "No dead letters.",
      ),
    );
    if (flags.json) return;
    const counts = Object.entries(reply.counts).map(([reason, count]) => `${count} ${reason}`);
    if (counts.length > 0)
      note(`In all: ${counts.join(", ")}.${reply.next ? ` More follow: pass --after ${reply.next}` : ""}`);
  },
});

const showOne = command({
  args: ["ID"],
  flags: CALL_FLAGS,
  examples: ["agentbus dlq show 1kbv3f8q00000c5m2r7d9ha"],
  async run(flags, [id = ""]) {
    const [letter] = (await clientFor(flags).call("read_dlq", { ids: [id] })).dead_letters;
    if (!letter) throw new CommandError(`there is no dead letter ${quote(id)}: see agentbus dlq list`, "notFound");
    await show(flags, { ok: true, dead_letter: letter }, () => {
      const { reason, detail, recipient, created, message, raw = "" } = letter;
      const about = details({
        "Dead letter": id,
        Reason: reason,
        Detail: detail,
        Recipient: recipient,
        Filed: created,
      });
      return `${about}\n\n${message ? readableMessage(message) : `  ${safeText(raw)}`}`;
    });
  },
});

function removal(action: "redrive" | "discard", done: string): Run {
  const letters = ({ count }: Output<typeof action>): string => counted(count, "dead letter");
  return command({
    args: ["[ID...]"],
    about:
      "With a filter or --all it counts first and asks, and then acts on just what it counted. A script passes --yes,\n" +
      "or the --up-to that --dry-run printed. Exits with 1 if any dead letter failed.",
    flags: {
      ...FILTERS,
      all: { help: "Every dead letter" },
      "dry-run": { help: "Only count" },
      "up-to": { value: "ID", help: "Leave out what arrived after the dry run that printed this" },
      yes: { short: "y", help: "Do not ask" },
      ...CALL_FLAGS,
    },
    examples: [
      `agentbus dlq ${action} 1kbv3f8q00000c5m2r7d9ha`,
      `agentbus dlq ${action} --reason expired --dry-run`,
      `agentbus dlq ${action} --all --yes`,
    ],
    async run(flags, ids) {
      const { all, "dry-run": dry_run, yes } = flags;
      const selection = { ...filtersIn(flags), ids: ids.length > 0 ? ids : undefined, all };
      if (Object.values(selection).every((given) => given === undefined)) {
        throw new CommandError(`say which dead letters to ${action}: give their ids, a filter or --all`, "usage");
      }
      const bus = clientFor(flags);
      let up_to = flags["up-to"];
      if (!selection.ids && !dry_run && !yes && !up_to) {
        const preview = await bus.call(action, { ...selection, dry_run: true });
        up_to = preview.up_to;
        if (preview.count > 0) await confirmed(`${action} ${letters(preview)}`, `--yes or --up-to ${up_to}`);
      }
      const reply = await bus.call(action, { ...selection, dry_run, up_to });
      await show(flags, reply, () => {
        if (!dry_run) return `${done} ${letters(reply)}.`;
        return `Would ${action} ${letters(reply)}. To act on just those, pass --up-to ${safeText(reply.up_to ?? "")}`;
      });
      if (!flags.json) for (const { id, error } of reply.failed) note(`${id}: ${error}`);
      if (reply.failed.length > 0)
        throw new CommandError(`cannot ${action} ${counted(reply.failed.length, "dead letter")}`);
    },
  });
}

export const run = group(
  {
    list: ["List dead letters, oldest first", () => ({ run: list })],
    show: ["Show one dead letter in full", () => ({ run: showOne })],
    redrive: ["Send dead letters back to their own recipients", () => ({ run: removal("redrive", "Redrove") })],
    discard: ["Delete dead letters for good", () => ({ run: removal("discard", "Discarded") })],
  },
  [
    "agentbus dlq list --reason rejected",
    "agentbus dlq redrive --recipient bob",
    "agentbus dlq discard --all --dry-run",
  ],
);

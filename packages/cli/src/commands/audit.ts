import type { AuditEntry, Input } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS } from "../frame/connection.ts";
import { wholeNumber } from "../frame/flags.ts";
import { jsonLine, note, print } from "../frame/output.ts";
import { gathered } from "../frame/pages.ts";
import { runningOrNot } from "../frame/running-or-not.ts";
import { table } from "../frame/table.ts";

const DEFAULT_LIMIT = 50;

function detailsOf({ details, times }: AuditEntry): string {
  const pairs = Object.entries({ ...details, ...(times && { times }) });
  return pairs.map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(" ");
}

export const run = command({
  about: "Newest first. --json prints a line for each entry.",
  flags: {
    kind: { value: "KIND", help: "Only denial, approval, redrive, discard, purge, token, peer or backup" },
    by: { value: "NAME", help: "Only what this agent or operator did" },
    limit: { value: "N", type: wholeNumber, help: `At most this many (default: ${DEFAULT_LIMIT})` },
    after: { value: "NEXT", help: "Go on from an earlier page" },
    ...CALL_FLAGS,
  },
  examples: ["agentbus audit", "agentbus audit --kind denial --by intern-1 --limit 500"],
  async run(flags) {
    const { by, limit = DEFAULT_LIMIT } = flags;
    const kind = flags.kind as Input<"read_audit">["kind"];
    const { items: entries, next: after } = await runningOrNot(flags, (bus) =>
      gathered(
        async (position) => {
          const page = await bus.call("read_audit", { kind, by, ...position });
          return { items: page.entries, next: page.next };
        },
        limit,
        flags.after,
      ),
    );
    const columns: Record<string, (entry: AuditEntry) => string> = {
      TIME: (entry) => entry.time,
      KIND: (entry) => entry.kind,
      BY: (entry) => entry.by,
      ACTION: (entry) => entry.action,
      DETAILS: detailsOf,
    };
    const text = flags.json ? entries.map(jsonLine).join("\n") : table(entries, columns, "No entries.");
    if (text) await print(text);
    if (after) note(`There may be older ones: pass --after ${after}`);
  },
});

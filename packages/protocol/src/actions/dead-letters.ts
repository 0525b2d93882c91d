import { z } from "zod";
import { action } from "./define.ts";
import { address, count, pageSize, searchText, time } from "./fields.ts";
import { message } from "./mail.ts";
import { counters } from "./operations.ts";

export const deadLetterReason = z.enum([
  "rejected",
  "expired",
  "undecodable",
  "peer_refused",
  "link_expired",
  "task_failed",
]);

export const deadLetter = z.object({
  id: z.string(),
  reason: deadLetterReason,
  detail: z.string(),
  recipient: z.string(),
  created: time,
  message: message.optional(),
  raw: z.string().optional().describe("What an undecodable record held."),
});

const id = z.string().min(1).max(64);

const filters = {
  ids: z.array(id).max(1000).optional().describe("Only these dead letters."),
  reason: deadLetterReason.optional().describe("Only those with this reason."),
  recipient: address.optional().describe("Only those meant for this recipient."),
  text: searchText.optional(),
};

const selection = {
  ...filters,
  all: z.boolean().optional().describe("Every dead letter. Needed when no filter is given."),
  dry_run: z.boolean().optional().describe("Only count."),
  up_to: id.optional().describe("From a dry run: leave out what arrived after it."),
};

const outcome = {
  count,
  failed: z.array(z.object({ id: z.string(), error: z.string() })).describe("The first 1,000 that failed."),
  up_to: z.string().optional(),
};

export const deadLetterActions = {
  read_dlq: action({
    role: "operator",
    help: "List dead letters, oldest first. Changes nothing.",
    input: {
      ...filters,
      after: id.optional().describe("The next of the page before."),
      limit: pageSize.optional().describe("At most this many. Default 50."),
    },
    output: {
      dead_letters: z.array(deadLetter),
      counts: z.record(z.string(), count).describe("All of the tenant's dead letters, by reason."),
      next: z.string().optional(),
    },
  }),
  redrive: action({
    role: "operator",
    help: "Send dead letters back to where they came from: to their own recipient alone.",
    input: selection,
    output: outcome,
  }),
  discard: action({
    role: "operator",
    help: "Delete dead letters for good.",
    input: selection,
    output: outcome,
  }),
  stats: action({
    role: "operator",
    help: "Show each mailbox that holds unread mail, the deepest first, and running totals of messages.",
    input: { limit: pageSize.optional().describe("At most this many. Default all.") },
    output: {
      mailboxes: z.array(
        z.object({
          name: z.string(),
          kind: z.enum(["direct", "topic", "outbox", "dead"]),
          depth: count,
          oldest_age_ms: count,
        }),
      ),
      unread: count,
      dead_letters: count,
      counters,
    },
  }),
};

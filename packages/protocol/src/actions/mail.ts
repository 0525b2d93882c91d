import { z } from "zod";
import { action, identityFields } from "./define.ts";
import {
  address,
  count,
  cursor,
  idempotencyKey,
  json,
  messageId,
  pageSize,
  pattern,
  scope,
  searchText,
  time,
  topic,
  waitMs,
} from "./fields.ts";

export const message = z.object({
  msg_group: z.string().describe("The message's id, the same for every recipient."),
  sender: z.string(),
  to: z.string().optional(),
  topic: z.string().optional(),
  scope,
  created: time,
  reply_to: z.string().optional(),
  thread: z.string().optional().describe("The first message of the reply_to chain."),
  quiet: z.boolean().optional(),
  replayed: z.boolean().optional().describe("Given by a replay or a redrive, so it may be out of order."),
  federated_from: z.array(z.string()).optional(),
  payload: z.unknown(),
  meta: z.record(z.string(), z.unknown()).optional(),
});

/** The live feed's parameters. It is a stream rather than an action, so it is not in the table. */
export const listenInput = z.strictObject({
  topic: pattern.optional().describe("The pattern to follow. Default: every topic."),
  direct: z.boolean().optional().describe("Also follow the direct messages that you may see."),
  ...identityFields,
});

export const mailActions = {
  send: action({
    role: "agent",
    help: "Send a message to one agent or to a topic. ok means that it is stored.",
    input: {
      to: address.optional().describe("The recipient. Give this or topic."),
      topic: topic.optional().describe("The topic, such as builds.done."),
      payload: json.describe("Any JSON value."),
      meta: json.optional().describe("A JSON object of your own labels."),
      scope: scope.optional().describe("commons lets it reach linked hubs. Default private."),
      reply_to: messageId.optional().describe("The msg_group that this answers."),
      idempotency_key: idempotencyKey.optional(),
      quiet: z.boolean().optional().describe("Do not wake the recipient."),
      ephemeral: z.boolean().optional().describe("Only for those following the topic live; not stored."),
    },
    output: {
      msg_group: z.string(),
      delivered: z.array(z.string()).describe("The agents whose mailbox holds it."),
      stored: z.boolean(),
      duplicate: z.boolean().optional(),
      skipped: z.array(z.string()).optional().describe("Subscribers whose mailbox was full."),
      presence: z.enum(["online", "offline", "unknown"]).optional(),
      did_you_mean: z.array(z.string()).optional(),
    },
  }),
  receive: action({
    role: "agent",
    waits: true,
    help: "Read your mail, direct messages first. It comes again until you pass its cursor back as since, or to ack.",
    input: {
      since: cursor.optional().describe("The cursor of your last receive: acknowledges that batch."),
      wait_ms: waitMs.optional(),
      limit: pageSize.optional().describe("At most this many messages."),
      max_bytes: pageSize.optional().describe("At most this many bytes, though one message always fits."),
    },
    output: {
      messages: z.array(message),
      cursor: z.string(),
      more: z.boolean().describe("More mail waits behind this batch."),
      missed: count.optional().describe("Messages that you will never get: your mailbox was full, or they expired."),
    },
  }),
  ack: action({
    role: "agent",
    help: "Acknowledge the batch that a cursor came with. Answers once that is stored.",
    input: {
      cursor: cursor.describe("From receive."),
      through: messageId.optional().describe("Acknowledge the batch only up to and including this message."),
    },
    output: {},
  }),
  peek: action({
    role: "agent",
    waits: true,
    help: "Count your unread mail, or fetch one reply, without changing anything. A wait ends on mail that wakes.",
    input: {
      wait_ms: waitMs.optional(),
      after: cursor.optional().describe("Count only what follows this cursor."),
      reply_to: messageId.optional().describe("Give the first direct reply to this message of yours."),
    },
    output: {
      unread: count,
      direct: count,
      topic: count,
      waking: count.describe("Direct messages that are not quiet, and those of subscriptions with wake."),
      senders: z.array(z.string()),
      reply: message.optional(),
    },
  }),
  read: action({
    role: "agent",
    help: "Read one message that you may see. A long payload comes as pages of its JSON text.",
    input: {
      msg_group: messageId.describe("The message."),
      offset: count.optional().describe("The next_offset of the page before."),
      max_bytes: pageSize.optional().describe("The size of a page. Default 16,384."),
    },
    output: {
      message: message.partial({ payload: true }).describe("Has its payload only when that fits one page."),
      page: z.string().optional().describe("Part of the payload's JSON text."),
      payload_bytes: count,
      next_offset: count.optional(),
    },
  }),
  trace: action({
    role: "agent",
    help: "See who has a message of yours, and who has not read it yet.",
    input: { msg_group: messageId.describe("The message.") },
    output: {
      message: message.omit({ payload: true, meta: true }),
      recipients: z.array(
        z.object({
          recipient: z.string(),
          kind: z.enum(["agent", "link"]),
          state: z.enum(["unread", "acknowledged", "dead_letter"]),
          unread: z.boolean(),
          since: time.optional().describe("Since when it is unread."),
          reason: z.string().optional().describe("Why it is a dead letter."),
        }),
      ),
    },
  }),
  reject: action({
    role: "agent",
    help: "Move one of your unread messages to the dead letters.",
    input: {
      msg_group: messageId.describe("The message."),
      reason: z.string().min(1).max(1024).describe("Why, for the operator who will read it."),
    },
    output: {},
  }),
  subscribe: action({
    role: "agent",
    help: "Have a topic's messages put in your mailbox, from now on, whether you are online or not.",
    input: {
      topic: pattern.describe("A pattern: * is one segment, and a final > is one or more."),
      replay_recent: z.union([z.boolean(), count]).optional().describe("Also get the last hour, or this many seconds."),
      wake: z.boolean().optional().describe("Let its messages wake you."),
    },
    output: { replayed: count },
  }),
  unsubscribe: action({
    role: "agent",
    help: "End a subscription. What it already delivered stays in your mailbox.",
    input: { topic: pattern.describe("The pattern, as you subscribed to it.") },
    output: { removed: z.boolean() },
  }),
  history: action({
    role: "agent",
    help: "Search the last 24 hours of messages that you may see, read or not. Gives the latest, oldest first.",
    input: {
      topic: pattern.optional().describe("Only topics that fit this pattern."),
      with: address.optional().describe("Only direct messages to or from this agent."),
      thread: messageId.optional().describe("Only this message and the replies under it."),
      text: searchText.optional(),
      after: z.string().max(64).optional().describe("Start after this msg_group or RFC 3339 time instead."),
      limit: pageSize.optional().describe("At most this many. Default 50."),
    },
    output: { messages: z.array(message), more: z.boolean() },
  }),
};

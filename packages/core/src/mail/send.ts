import {
  BusError,
  isTaskTopic,
  type Output,
  type Parsed,
  quote,
  RESERVED_SENDER,
  splitAddress,
  Turns,
} from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import type { Submission } from "./intake.ts";
import { onceForKey, type Receipt } from "./once.ts";
import type { Header } from "./stored-message.ts";

type Send = Parsed<"send">;

function checkTarget({ to, topic, ephemeral }: Send): void {
  if ((to === undefined) === (topic === undefined)) {
    const fault = to === undefined ? 'neither "to" nor "topic" is given' : 'both "to" and "topic" are given';
    throw new BusError("invalid_request", `${fault}: name one agent in "to", or one topic in "topic"`);
  }
  if (ephemeral && to !== undefined) {
    throw new BusError(
      "invalid_request",
      "an ephemeral message reaches only those who follow a topic live: give a topic",
    );
  }
  if (topic !== undefined && isTaskTopic(topic)) {
    throw new BusError(
      "invalid_request",
      `${quote(topic)} is a task topic, where a message would reach no worker: use dispatch`,
    );
  }
  if (to !== undefined && splitAddress(to).name === RESERVED_SENDER) {
    throw new BusError("invalid_request", `${quote(to)} is the hub itself, which reads no mail: send to an agent`);
  }
}

export function sendHandler({ context, intake, journal, roster, remoteAgents }: Parts): Handlers<"send"> {
  const lookups = new Turns();
  const ownSuffix = `@${context.hubId}`;

  function submissionOf(input: Send, actor: Actor, answered: Header | undefined): Submission {
    const { topic, payload, reply_to, idempotency_key } = input;
    const to = input.to?.endsWith(ownSuffix) ? input.to.slice(0, -ownSuffix.length) : input.to;
    const meta = input.meta?.text === "null" ? undefined : input.meta;
    const quiet = input.quiet || undefined;
    const scope = input.scope ?? (to === undefined ? undefined : answered?.scope) ?? "private";
    const header = { sender: actor.agent, to, topic, scope, reply_to, thread: answered?.thread ?? reply_to, quiet };
    const settings = [to, topic, input.scope, reply_to, quiet, meta?.text, ""];
    const once =
      idempotency_key === undefined ? undefined : onceForKey(actor, idempotency_key, settings.join(" "), payload.text);
    return { tenant: actor.tenant, header, payload, meta, once };
  }

  /** A reply may first have to look up what it answers. The sender's later messages then wait, to keep their order. */
  function submit(input: Send, actor: Actor): Promise<Receipt> {
    const answered = input.reply_to === undefined ? undefined : journal.recentHeader(actor, input.reply_to);
    const mustLookUp = input.reply_to !== undefined && !answered;
    const turn = `${actor.tenant}/${actor.agent}`;
    if (!mustLookUp && !lookups.isTaken(turn)) return intake.accept(submissionOf(input, actor, answered));
    const queued = lookups.take(turn, async () => {
      const found = input.reply_to === undefined ? undefined : await journal.findHeader(actor, input.reply_to);
      return { receipt: intake.accept(submissionOf(input, actor, found)) };
    });
    return queued.then(({ receipt }) => receipt);
  }

  function replyOf({ msg_group, delivered, skipped, duplicate }: Receipt, tenant: string, to?: string): Output<"send"> {
    if (to === undefined) return { msg_group, delivered, stored: true, duplicate, skipped };
    const recipient = { tenant, agent: delivered[0] ?? to };
    const isLocal = splitAddress(recipient.agent).hub === undefined;
    const presence = (isLocal ? roster : remoteAgents).presenceOf(recipient);
    const did_you_mean = presence === "unknown" && isLocal ? roster.suggestionsFor(recipient) : undefined;
    return { msg_group, delivered, stored: true, duplicate, presence, did_you_mean };
  }

  return {
    send(input, actor) {
      checkTarget(input);
      if (input.ephemeral) {
        return { msg_group: intake.announce(submissionOf(input, actor, undefined)), delivered: [], stored: false };
      }
      return submit(input, actor).then((receipt) => replyOf(receipt, actor.tenant, input.to));
    },
  };
}

import { setImmediate as nextTurn } from "node:timers/promises";
import { BusError, formatTime, type Output, type Parsed, RawJson, Turns, timeOfId } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Handlers } from "../door.ts";
import { containing } from "../mail/text-search.ts";
import type { Parts } from "../parts.ts";
import type { Letter } from "./dead-letters.ts";
import { Redrive, type RedriveFailure } from "./redrive.ts";

const DEFAULT_LIMIT = 50;
const PAGE = 100;
const LISTED_FAILURES = 1000;

type Filters = Pick<Parsed<"read_dlq">, "ids" | "reason" | "recipient" | "text" | "after"> & { up_to?: string };
type Outcome = { count: number; failed: RedriveFailure[] };

export function deadLetterHandlers({
  context,
  deadLetters,
  redrive,
}: Parts): Handlers<"read_dlq" | "redrive" | "discard"> {
  const removals = new Turns();

  /** The letters that fit, oldest first, a page at a time. Contents are read only to search them. */
  async function* select(
    tenant: string,
    { ids, reason, recipient, text, after, up_to }: Filters,
  ): AsyncGenerator<Letter[]> {
    const wanted = ids && new Set(ids);
    const candidates = [...deadLetters.of(tenant).values()].filter(
      (letter) =>
        (!wanted || wanted.has(letter.id)) &&
        (reason === undefined || letter.reason === reason) &&
        (recipient === undefined || letter.mailbox.name === recipient) &&
        (after === undefined || letter.id > after) &&
        (up_to === undefined || letter.id <= up_to),
    );
    const hasText = text === undefined ? undefined : containing(text);
    for (let start = 0; start < candidates.length; start += PAGE) {
      const page = candidates.slice(start, start + PAGE);
      const contents = hasText && (await deadLetters.contents(page));
      yield hasText ? page.filter(({ detail }, index) => hasText(detail) || hasText(contents?.[index] ?? "")) : page;
      await nextTurn();
    }
  }

  function remove(
    how: "redrive" | "discard",
    input: Parsed<typeof how>,
    { tenant, agent }: Actor,
  ): Promise<Output<typeof how>> {
    if (!input.all && [input.ids, input.reason, input.recipient, input.text].every((filter) => filter === undefined)) {
      throw new BusError("invalid_request", `say which dead letters to ${how}: give ids, a filter, or all: true`);
    }
    const act = async (letters: Letter[]): Promise<Outcome> => {
      if (how === "redrive" && !input.dry_run) return redrive.page(letters);
      if (!input.dry_run) await deadLetters.discard(letters);
      return { count: letters.length, failed: [] };
    };
    const obstacle = how === "redrive" ? Redrive.obstacle : (): undefined => undefined;
    return removals.take(tenant, async () => {
      const held = deadLetters.of(tenant);
      const failed = (input.ids ?? [])
        .filter((id) => !held.has(id))
        .map((id) => ({ id, error: "there is no such dead letter" }));
      // "0" sorts before every id, so a dry run that saw nothing acts on nothing.
      const upTo = input.up_to ?? [...held.keys()].at(-1) ?? "0";
      let count = 0;
      try {
        for await (const page of select(tenant, { ...input, up_to: upTo })) {
          const outcome = await act(page.filter((letter) => obstacle(letter) === undefined));
          const blocked = page.flatMap((letter) =>
            [obstacle(letter) ?? []].flat().map((error) => ({ id: letter.id, error })),
          );
          count += outcome.count;
          if (failed.length < LISTED_FAILURES) failed.push(...blocked, ...outcome.failed);
        }
      } finally {
        if (count > 0 && !input.dry_run) context.events.emit("dead_letters_removed", { tenant, by: agent, how, count });
      }
      return { count, failed: failed.slice(0, LISTED_FAILURES), up_to: input.dry_run ? upTo : undefined };
    });
  }

  return {
    async read_dlq(input, { tenant }) {
      await deadLetters.tryToDrain(tenant);
      const limit = Math.min(input.limit ?? DEFAULT_LIMIT, context.limits.receive_messages);
      const counts = deadLetters.countsOf(tenant);
      const dead_letters = [];
      let bytes = 0;
      for await (const page of select(tenant, input)) {
        const contents = await deadLetters.contents(page.slice(0, limit - dead_letters.length + 1));
        for (const [index, content] of contents.entries()) {
          const { id, reason, detail, mailbox, msgGroup } = page[index] as Letter;
          if (content === undefined) continue;
          if (dead_letters.length === limit || bytes >= context.limits.receive_bytes) {
            return { dead_letters, counts, next: dead_letters.at(-1)?.id };
          }
          const held = msgGroup === undefined ? { raw: content } : { message: new RawJson(content) };
          dead_letters.push({
            id,
            reason,
            detail,
            recipient: mailbox.name,
            created: formatTime(timeOfId(id)),
            ...held,
          });
          bytes += content.length;
        }
      }
      return { dead_letters, counts };
    },
    redrive: (input, actor) => remove("redrive", input, actor),
    discard: (input, actor) => remove("discard", input, actor),
  };
}

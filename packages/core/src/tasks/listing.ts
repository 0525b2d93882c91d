import { setImmediate as nextTurn } from "node:timers/promises";
import { hasEnded, isTimeOrderedId, type Parsed, patternCovers, type RawJson } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import { maySeeTask } from "./access.ts";
import type { Board } from "./board.ts";
import { type TaskRecord, taskJson, ticketOf, traceOf } from "./record.ts";

const DEFAULT_LIMIT = 50;
/** One call looks at no more ended tasks than this. If few of them fit, its page is short and says where to go on. */
const MOST_EXAMINED = 50_000;
const EXAMINED_PER_TURN = 1000;

type Filters = Parsed<"list_tasks">;

/** Merges records that are in memory with a stream of others. Both, and the result, are newest first. */
async function* merged(few: TaskRecord[], stream: AsyncIterable<TaskRecord>): AsyncGenerator<TaskRecord> {
  let next = 0;
  for await (const record of stream) {
    for (; next < few.length && (few[next] as TaskRecord).id >= record.id; next++) {
      if (few[next]?.id !== record.id) yield few[next] as TaskRecord;
    }
    yield record;
  }
  yield* few.slice(next);
}

export function listingHandlers({ context }: Parts, board: Board): Handlers<"list_tasks" | "list_approvals"> {
  const { open, store } = board;

  async function* grouped(tenant: string, { ticket_id, trace_id = "", after }: Filters): AsyncGenerator<TaskRecord> {
    for await (const id of store.grouped(tenant, ticket_id ? "ticket" : "trace", ticket_id ?? trace_id, after)) {
      const record = await board.record({ tenant, id });
      if (record) yield record;
    }
  }

  /** The newest `count` open tasks that fit. Memory holds them nearly oldest first, so few displace one that is kept. */
  function newestOpen(tenant: string, fits: (record: TaskRecord) => boolean, count: number): TaskRecord[] {
    const kept: TaskRecord[] = [];
    for (const { record } of [...open.of(tenant).values()].reverse()) {
      if ((kept.length === count && record.id < (kept.at(-1) as TaskRecord).id) || !fits(record)) continue;
      kept.splice(kept.findLastIndex(({ id }) => id > record.id) + 1, 0, record);
      kept.length = Math.min(kept.length, count);
    }
    return kept;
  }

  /** Newest first, and at least the first `count` that fit. */
  async function* candidates(
    tenant: string,
    filters: Filters,
    fits: (record: TaskRecord) => boolean,
    count: number,
  ): AsyncGenerator<TaskRecord> {
    const { state, after } = filters;
    const group = filters.ticket_id ?? filters.trace_id;
    if (group !== undefined) {
      // A task that began its own ticket has no row in the index.
      const root = isTimeOrderedId(group) ? await board.record({ tenant, id: group }) : undefined;
      yield* merged(root ? [root] : [], grouped(tenant, filters));
    } else if (state === undefined) yield* merged(newestOpen(tenant, fits, count), store.ended(tenant, after));
    else yield* hasEnded(state) ? store.ended(tenant, after) : newestOpen(tenant, fits, count);
  }

  async function list(
    filters: Filters,
    actor: Actor,
  ): Promise<{ found: { id: string; task: RawJson }[]; next?: string }> {
    const { state, ticket_id, trace_id, topic, dispatcher, after } = filters;
    const limit = Math.min(filters.limit ?? DEFAULT_LIMIT, context.limits.receive_messages);
    const fits = (record: TaskRecord): boolean =>
      (after === undefined || record.id < after) &&
      (state === undefined || record.state === state) &&
      (ticket_id === undefined || ticketOf(record) === ticket_id) &&
      (trace_id === undefined || traceOf(record) === trace_id) &&
      (dispatcher === undefined || record.dispatcher === dispatcher) &&
      (topic === undefined || patternCovers(topic, record.topic)) &&
      maySeeTask(context.policy, actor, record);
    const found: { id: string; task: RawJson }[] = [];
    let [bytes, examined] = [0, 0];
    for await (const record of candidates(actor.tenant, filters, fits, limit + 1)) {
      if (fits(record)) {
        if (found.length === limit || bytes >= context.limits.receive_bytes) return { found, next: found.at(-1)?.id };
        const whole = await store.whole(record);
        const task = whole && taskJson(whole);
        if (task) found.push({ id: record.id, task });
        bytes += task?.text.length ?? 0;
      }
      if (++examined === MOST_EXAMINED) return { found, next: record.id };
      if (examined % EXAMINED_PER_TURN === 0) await nextTurn();
    }
    return { found };
  }

  return {
    async list_tasks(input, actor) {
      const { found, next } = await list(input, actor);
      return { tasks: found.map(({ task }) => task), next };
    },
    async list_approvals({ after, limit }, actor) {
      const { found, next } = await list({ state: "held", after, limit }, { ...actor, seesAll: true });
      return { approvals: found, next };
    },
  };
}

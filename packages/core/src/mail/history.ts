import { BusError, isTimeOrderedId, type Parsed, patternCovers, quote, RawJson, Turns } from "@agentbus/protocol";
import type { LogRecord } from "@agentbus/storage";
import type { Actor } from "../caller.ts";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import { contentText, hasId, headerOf } from "./stored-message.ts";
import { containing } from "./text-search.ts";
import { maySee } from "./visibility.ts";

const DEFAULT_LIMIT = 50;

type Filter = (record: LogRecord) => boolean;

/** Bodies up to a count and a size. One beyond either is kept too, to tell whether there are more. */
class Selection {
  readonly bodies: string[] = [];
  #bytes = 0;

  constructor(
    private readonly limit: number,
    private readonly maxBytes: number,
  ) {}

  get overflows(): boolean {
    return this.bodies.length > this.limit || (this.bodies.length > 1 && this.#bytes > this.maxBytes);
  }

  add(body: string): void {
    this.bodies.push(body);
    this.#bytes += Buffer.byteLength(body);
  }

  /** Drops the earliest for as long as it overflows, and says whether it dropped any. */
  keepLatest(): boolean {
    const overflowed = this.overflows;
    while (this.overflows) this.#bytes -= Buffer.byteLength(this.bodies.shift() ?? "");
    return overflowed;
  }
}

export function historyHandler({ context, journal, volume }: Parts): Handlers<"history"> {
  const { limits, policy } = context;
  // A search can take long, and holds megabytes between its scans. So those of one token's holder take turns.
  const searches = new Turns();

  function filterOf({ topic, with: other, thread, text }: Parsed<"history">, actor: Actor): Filter {
    const hasText = text === undefined ? undefined : containing(text);
    return ({ copy, kind, target, body }) => {
      if (copy || (topic !== undefined && !(kind === "topic" && patternCovers(topic, target)))) return false;
      if ((other !== undefined && kind !== "direct") || (thread !== undefined && !body.includes(thread))) return false;
      const header = headerOf(body);
      return (
        (other === undefined || header.sender === other || header.to === other) &&
        (thread === undefined || header.thread === thread || header.msg_group === thread) &&
        maySee(policy, actor, header) &&
        (hasText?.(contentText(body)) ?? true)
      );
    };
  }

  /** Reads ever larger windows back from the end of the journal, until one leaves no room. */
  async function latest(tenant: string, wanted: Filter, limit: number, from: number): Promise<[string[], boolean]> {
    let found: string[] = [];
    let until: number | undefined;
    for (const start of [...volume.cuts(tenant).filter((cut) => cut > from), from]) {
      const selection = new Selection(limit, limits.receive_bytes);
      let more = false;
      const add = (body: string): void => {
        selection.add(body);
        more = selection.keepLatest() || more;
      };
      for await (const page of journal.pages(tenant, start, until))
        for (const { body } of page.filter(wanted)) add(body);
      found.forEach(add);
      [found, until] = [selection.bodies, start];
      if (more) return [found, true];
    }
    return [found, false];
  }

  async function following(tenant: string, wanted: Filter, limit: number, after: string): Promise<[string[], boolean]> {
    const isId = isTimeOrderedId(after);
    const time = isId ? await journal.timeOf(tenant, after) : parseTime(after);
    const selection = new Selection(limit, limits.receive_bytes);
    // Of the records of the same millisecond, only those behind the named one follow it.
    let passed = false;
    for await (const page of journal.pages(tenant, time)) {
      for (const record of page) {
        if ((passed || record.time > time) && wanted(record)) selection.add(record.body);
        if (selection.overflows) return [selection.bodies.slice(0, -1), true];
        passed ||= isId && !record.copy && hasId(record.body, after);
      }
    }
    return [selection.bodies, false];
  }

  return {
    async history(input, actor) {
      const limit = Math.min(input.limit ?? DEFAULT_LIMIT, limits.receive_messages);
      const wanted = filterOf(input, actor);
      // No reply is older than its thread.
      const from = input.thread === undefined ? 0 : await journal.timeOf(actor.tenant, input.thread);
      const [bodies, more] = await searches.take(`${actor.tenant}/${actor.caller.sub}`, () =>
        input.after === undefined
          ? latest(actor.tenant, wanted, limit, from)
          : following(actor.tenant, wanted, limit, input.after),
      );
      return { messages: RawJson.list(bodies), more };
    },
  };
}

function parseTime(text: string): number {
  const time = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/i.test(text) ? Date.parse(text) : Number.NaN;
  if (!Number.isNaN(time)) return time;
  throw new BusError(
    "invalid_request",
    `"after" is ${quote(text)}: give a msg_group, or a time such as 2027-01-31T09:00:00Z`,
  );
}

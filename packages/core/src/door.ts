import {
  BusError,
  type Failure,
  type FeedItem,
  type Output,
  type Parsed,
  quote,
  type RawJson,
  type Reply,
  type Serialisable,
  type ServedAction,
  suggestion,
} from "@agentbus/protocol";
import { ACTIONS, type Action, explainIssues, listenInput, SERVED_ACTIONS } from "@agentbus/protocol/actions";
import { z } from "zod";
import type { Roster } from "./agents/roster.ts";
import { type Actor, actorOf, type Caller, type ClaimedIdentity, requireRole } from "./caller.ts";
import type { CoreEvents } from "./events.ts";
import { getOrAdd } from "./get-or-add.ts";
import type { Feed } from "./topics/feed.ts";

type Result<Name extends ServedAction> = { [Key in keyof Output<Name>]: Serialisable<Output<Name>[Key]> };

export type Handler<Name extends ServedAction> = (
  input: Parsed<Name>,
  actor: Actor,
  signal: AbortSignal | undefined,
) => Result<Name> | Promise<Result<Name>>;

export type Handlers<Name extends ServedAction = ServedAction> = { [Each in Name]: Handler<Each> };

/** The two ways into the core. Every surface uses these and nothing else. */
export interface Doors {
  /** Runs one action. It never rejects: a refusal is a reply. */
  call(caller: Caller, action: unknown, input: object, signal?: AbortSignal): Promise<Reply>;
  /** Follows live traffic, in batches, until `signal` aborts or the hub stops. It rejects with a `BusError`. */
  listen(caller: Caller, input: object, signal: AbortSignal): Promise<AsyncIterable<FeedItem<RawJson>[]>>;
}

const LONGEST_LIST = 10_000;
const TABLE = new Map<unknown, Action>(Object.entries(SERVED_ACTIONS));

export function actionNamed(name: unknown): Action | undefined {
  return TABLE.get(name);
}

function unknownAction(name: unknown): BusError {
  const remedy = suggestion(typeof name === "string" ? name : "", Object.keys(ACTIONS));
  const fault = name === undefined ? '"action" is missing' : `unknown action ${quote(name)}`;
  return new BusError("invalid_request", `${fault}: ${remedy}`);
}

/** zod describes every wrong item of a list before it counts them, and one request has room for millions. */
function refuseHugeLists(input: object): void {
  for (const key in input) {
    const value = (input as Record<string, unknown>)[key];
    if (!Array.isArray(value) || value.length <= LONGEST_LIST) continue;
    throw new BusError("too_large", `${quote(key)} has ${value.length} items, more than any parameter takes: split it`);
  }
}

const compiledSchemas = new Map<z.ZodType, z.ZodType>();

function parseInput<Schema extends z.ZodType>(schema: Schema, input: object): z.output<Schema> {
  refuseHugeLists(input);
  const parsed = (getOrAdd(compiledSchemas, schema, () => z.compile(schema)) as Schema).safeParse(input);
  if (parsed.success) return parsed.data;
  // Models and many languages write null for a parameter that they mean to leave out.
  const given = Object.entries(input).filter(([, value]) => value !== null);
  if (given.length < Object.keys(input).length) return parseInput(schema, Object.fromEntries(given));
  throw new BusError("invalid_request", explainIssues(schema, input, parsed.error, "parameter").message);
}

/** The reply for anything thrown. What is not a refusal is reported, and its details stay out of the reply. */
export function failureOf(error: unknown, events: CoreEvents, during = "a request"): Failure {
  if (error instanceof BusError) return error.toFailure();
  events.emit("fault", { during, error });
  return new BusError("internal", `the hub failed during ${during}: its log has the cause`).toFailure();
}

export class CoreDoors implements Doors {
  #underWay = 0;
  #onIdle: (() => void) | undefined;
  #closed = false;

  constructor(
    private readonly handlers: Handlers,
    private readonly parts: { roster: Roster; feed: Feed; events: CoreEvents },
  ) {}

  async call(caller: Caller, name: unknown, input: object, signal?: AbortSignal): Promise<Reply> {
    let endVisit: (() => void) | undefined;
    this.#underWay++;
    try {
      this.#refuseIfClosed();
      const action = actionNamed(name);
      if (!action) throw unknownAction(name);
      requireRole(caller, action.role, `the action ${name}`);
      const parsed = parseInput(action.input, input);
      const actor = actorOf(caller, parsed as ClaimedIdentity, action.role === "agent");
      // A register that is refused must not keep the name's other instance alive, so it touches the roster itself.
      if (action.role === "agent" && name !== "register") endVisit = this.parts.roster.visit(actor, action.waits);
      const handler = this.handlers[name as ServedAction] as Handler<ServedAction>;
      return { ok: true, ...(await handler(parsed as never, actor, signal)) };
    } catch (error) {
      const failure = failureOf(error, this.parts.events, `the action ${quote(name)}`);
      const action = actionNamed(name) ? String(name) : "unknown";
      this.parts.events.emit("refused", { tenant: caller.tenant, by: caller.sub, action, error: failure.error });
      return failure;
    } finally {
      endVisit?.();
      if (--this.#underWay === 0) this.#onIdle?.();
    }
  }

  async listen(caller: Caller, input: object, signal: AbortSignal): Promise<AsyncIterable<FeedItem<RawJson>[]>> {
    this.#refuseIfClosed();
    requireRole(caller, "agent", "the live feed");
    const { topic = ">", direct = false, ...identity } = parseInput(listenInput, input);
    return this.parts.feed.listen(actorOf(caller, identity), { pattern: topic, direct }, signal);
  }

  /** Refuses new calls, and resolves once those under way have their replies. */
  async close(): Promise<void> {
    this.#closed = true;
    if (this.#underWay === 0) return;
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve;
    });
  }

  #refuseIfClosed(): void {
    if (this.#closed) throw new BusError("unavailable", "the hub is stopping: retry once it is back");
  }
}

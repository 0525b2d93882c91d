import { type ActionName, type AuditEntry, BusError, ERROR_STATUS, type RawJson } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Audit } from "./audit.ts";

const LISTED_VALUES = 20;

type Values = Record<string, unknown>;
type AnyHandler = (input: Values, actor: Actor, signal: AbortSignal | undefined) => unknown;

/** Only what is named here reaches the trail, so a token or a payload cannot. */
interface Recipe {
  readonly kind: AuditEntry["kind"];
  readonly input: readonly string[];
  output?(reply: Values): Values;
}

const SELECTION = ["ids", "reason", "recipient", "all"];
const counted = ({ count }: Values): Values => ({ count });
const decided = ({ task }: Values): Values => pick(JSON.parse((task as RawJson).text), ["topic", "dispatcher"]);

const RECIPES: Partial<Record<ActionName, Recipe>> = {
  approve: { kind: "approval", input: ["id", "reason"], output: decided },
  deny: { kind: "approval", input: ["id", "reason"], output: decided },
  redrive: { kind: "redrive", input: SELECTION, output: counted },
  discard: { kind: "discard", input: SELECTION, output: counted },
  create_token: {
    kind: "token",
    input: ["name"],
    output: ({ info }) => pick(info as Values, ["id", "roles", "agents", "expires"]),
  },
  revoke_token: { kind: "token", input: ["id", "name"], output: counted },
  register_hub: { kind: "peer", input: ["id", "url", "key", "tenants", "export", "import", "transit", "reaches"] },
  remove_hub: { kind: "peer", input: ["id"] },
  backup: { kind: "backup", input: [] },
};

function pick(values: Values, keys: readonly string[]): Values {
  const shortened = (value: unknown): unknown =>
    Array.isArray(value) && value.length > LISTED_VALUES
      ? [...value.slice(0, LISTED_VALUES), `and ${value.length - LISTED_VALUES} more`]
      : value;
  return Object.fromEntries(
    keys.filter((key) => values[key] !== undefined).map((key) => [key, shortened(values[key])]),
  );
}

function recording(audit: Audit, action: string, recipe: Recipe, handler: AnyHandler): AnyHandler {
  return async (input, actor, signal) => {
    if (input.dry_run) return handler(input, actor, signal);
    const record = (outcome: Values | undefined): Promise<void> => {
      const { sub } = actor.caller;
      const details = { ...pick(input, recipe.input), ...outcome, ...(actor.agent !== sub && { as: actor.agent }) };
      return audit.record(actor.tenant, {
        kind: recipe.kind,
        action,
        by: sub,
        details: details as AuditEntry["details"],
      });
    };
    let reply: unknown;
    try {
      reply = await handler(input, actor, signal);
    } catch (error) {
      // A refusal changed nothing, but a fault may have come halfway.
      if (!(error instanceof BusError) || ERROR_STATUS[error.code] >= 500) await record({ outcome: "unknown" });
      throw error;
    }
    await record(recipe.output?.(reply as Values));
    return reply;
  };
}

/** The same handlers, of which those that change something for an operator answer only once the trail has it. */
export function audited<Table extends object>(handlers: Table, audit: Audit): Table {
  const entries = Object.entries(handlers).map(([action, handler]) => {
    const recipe = RECIPES[action as ActionName];
    return [action, recipe ? recording(audit, action, recipe, handler) : handler];
  });
  return Object.fromEntries(entries);
}

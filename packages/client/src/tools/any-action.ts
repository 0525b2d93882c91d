import { type ActionName, BusError, hasRole, quote, stringify, suggestion } from "@agentbus/protocol";
import { ACTIONS, type Action, identityFields } from "@agentbus/protocol/actions";
import type { ToolArguments, ToolCall, ToolContext } from "./context.ts";
import { jsonSchemaOf } from "./definitions.ts";
import { cappedWait } from "./mail.ts";
import { fits, largestFitting, outline, PEER_NOTICE, render, slice } from "./render.ts";

const TABLE = new Map<unknown, Action>(Object.entries(ACTIONS));

function allowedNames({ roles }: ToolContext): string[] {
  return [...TABLE].flatMap(([name, { role }]) => (role === "any" || hasRole(roles, role) ? (name as string) : []));
}

/** The action that a model names, if its tools may run it. */
export function allowedAction(context: ToolContext, name: unknown): Action {
  const action = TABLE.get(name);
  const allowed = allowedNames(context);
  if (action && allowed.includes(name as string)) return action;
  if (action)
    throw new BusError("forbidden", `the action ${name} needs the ${action.role} role: ask your user to run it`);
  const fault = typeof name === "string" ? `unknown action ${quote(name)}` : '"action" must name an action';
  throw new BusError("invalid_request", `${fault}: ${suggestion(typeof name === "string" ? name : "", allowed)}`);
}

export function listActions(context: ToolContext): string {
  const names = allowedNames(context);
  const next_step = "Call graph_bus with an action and help=true for its parameters.";
  const actions = Object.fromEntries(names.map((name) => [name, TABLE.get(name)?.help]));
  const explained = render({ actions, next_step });
  return fits(explained, context.maxResultBytes) ? explained : render({ actions: names, next_step });
}

export function explainAction(context: ToolContext, name: unknown): string {
  const { help, input, output } = allowedAction(context, name);
  const { properties, required } = jsonSchemaOf(input, "input");
  const params = Object.fromEntries(Object.entries(properties).filter(([key]) => !(key in identityFields)));
  return render({ action: name, help, params, required, gives: Object.keys(output.shape) });
}

function pageOfReply(reply: object, offset: unknown, bytes: number): string {
  const text = stringify(reply);
  if (!Number.isInteger(offset) || (offset as number) < 0 || (offset as number) > text.length) {
    throw new BusError("invalid_request", '"page_offset" must be 0, or the one that the page before gave');
  }
  const textOf = (length: number): string => {
    const page = slice(text, offset as number, length);
    const end = (offset as number) + page.length;
    const next_step = end < text.length ? `To read on, repeat the call with page_offset=${end}.` : undefined;
    return render({ notice: PEER_NOTICE, page, next_step });
  };
  return textOf(largestFitting(bytes, bytes, textOf));
}

/** Runs an action that has no tool of its own. A reply that is too long comes in outline, or on request in pages. */
export async function runAction(
  call: ToolCall,
  name: ActionName,
  { page_offset, ...args }: ToolArguments,
): Promise<string> {
  const { bus, maxResultBytes, signal } = call;
  const input = { ...args, wait_ms: cappedWait(args.wait_ms) };
  const { ok: _, ...reply } = (await bus.call(name, input as never, { signal })) as Record<string, unknown>;
  // The token may allow more than these tools do.
  if (name === "whoami" && call.reach !== "token") {
    const agents = call.reach === "family" ? [call.agent, `${call.agent}/*`] : [call.agent];
    Object.assign(reply, { sub: call.agent, roles: call.roles, agents });
  }
  if (page_offset !== undefined) return pageOfReply(reply, page_offset, maxResultBytes);
  const notice = Object.values(reply).some((value) => value && typeof value === "object") ? PEER_NOTICE : undefined;
  const whole = render({ notice, ...reply });
  if (fits(whole, maxResultBytes)) return whole;
  const next_step =
    "Long texts and lists are cut short. Ask for less, or add page_offset=0 to the params of an action that only reads (for a task, get_task) to get all of its reply in pages.";
  const textOf = (size: number): string =>
    render({ notice, ...(outline(reply, size) as object), cut: true, next_step });
  return textOf(largestFitting(maxResultBytes, maxResultBytes, textOf));
}

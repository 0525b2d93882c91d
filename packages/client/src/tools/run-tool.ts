import { type ActionName, BusError, quote, RawJson, suggestion } from "@agentbus/protocol";
import { allowedAction, explainAction, listActions, runAction } from "./any-action.ts";
import type { CallContext, ToolArguments, ToolCall, ToolContext, ToolResult } from "./context.ts";
import { check, read, send } from "./mail.ts";
import { join, peers } from "./presence.ts";
import { actorIn } from "./reach.ts";
import { line } from "./render.ts";

type Run = (call: ToolCall, args: ToolArguments) => Promise<string>;

const TOOLS = new Map<unknown, Run>(
  Object.entries({ bus_join: join, bus_peers: peers, bus_send: send, bus_check: check }),
);

/** These get the same cursor, budget and marks when a model reaches them through `graph_bus`. */
const ACTIONS_WITH_CARE = new Map<unknown, Run>(Object.entries({ receive: check, send, read }));

/** Models write null for what they mean to leave out. A payload may really be null. */
function given(args: object): ToolArguments {
  const isNull = (value: unknown): boolean => value === null || (value instanceof RawJson && value.text === "null");
  return Object.fromEntries(
    Object.entries(args).filter(([key, value]) => !isNull(value) || /^(payload|output)$/.test(key)),
  );
}

function perform(run: Run, context: ToolContext, args: ToolArguments, call: CallContext): Promise<string> {
  // The HTTP transport and the stream would take these for their own.
  const stray = ["action", "call"].find((key) => key in args);
  if (stray) throw new BusError("invalid_request", `unknown parameter ${quote(stray)}: leave it out`);
  const actor = actorIn(context, args);
  return run({ ...context, ...call, actor }, { ...args, agent_id: actor });
}

async function textOf(context: ToolContext, tool: string, args: ToolArguments, call: CallContext): Promise<string> {
  const own = TOOLS.get(tool);
  if (own) return perform(own, context, args, call);
  if (tool !== "graph_bus") {
    const names = [...TOOLS.keys(), "graph_bus"] as string[];
    throw new BusError("invalid_request", `unknown tool ${quote(tool)}: ${suggestion(tool, names)}`);
  }
  const { action, params = {}, help, ...beside } = args;
  if (typeof params !== "object" || Array.isArray(params)) {
    throw new BusError("invalid_request", '"params" must be an object, such as {"topic": "builds.>"}');
  }
  const input = { ...beside, ...given(params as object) };
  const subject = action === "help" ? input.action : action;
  if (subject === undefined && (help || action === "help")) return listActions(context);
  if (help || action === "help") return explainAction(context, subject);
  allowedAction(context, action);
  const run = ACTIONS_WITH_CARE.get(action) ?? ((each, rest) => runAction(each, action as ActionName, rest));
  return perform(run, context, input, call);
}

/** A refusal as a result, which a model can read and act on. Anything else is thrown on. */
export function refusal(error: unknown): ToolResult {
  if (!(error instanceof BusError)) throw error;
  return { text: line(error.toFailure()), isError: true };
}

export function runTool(
  context: ToolContext,
  tool: string,
  args: object = {},
  call: CallContext = {},
): Promise<ToolResult> {
  return textOf(context, tool, given(args), call).then((text) => ({ text, isError: false }), refusal);
}

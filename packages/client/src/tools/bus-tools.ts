import { agentName, BusError, hasRole } from "@agentbus/protocol";
import type { AgentBus } from "../agent-bus.ts";
import type { ToolContext } from "./context.ts";
import type { ToolDefinition } from "./definitions.ts";
import { isWithin } from "./reach.ts";

export interface BusToolsOptions {
  /** The name that the tools act as. Default: the client's agent, else its token's subject. */
  agent?: string;
  /** Lets the model use an operator token's rights, and act as anyone that it allows. */
  operator?: boolean;
  /** No result is longer. Default 10,000; at least 3,000. */
  maxResultBytes?: number;
}

export interface BusTool extends ToolDefinition {
  /** Gives JSON text for the model. A refusal is such a text too, with `"ok":false`. */
  execute(args?: object, options?: { signal?: AbortSignal }): Promise<string>;
}

export interface BusTools {
  tools: BusTool[];
  /** Acknowledges the mail that the model was last given, which its next `bus_check` would. Call it when a run ends. */
  acknowledge(): Promise<void>;
}

/** The agent tools, as a name, a description, a JSON Schema and a function each, which any framework can register. */
export async function busTools(bus: AgentBus, options: BusToolsOptions = {}): Promise<BusTools> {
  const { Batches, DEFAULT_RESULT_BYTES, LEAST_RESULT_BYTES, runTool, TOOL_DEFINITIONS } = await import("./index.ts");
  const { operator = false, maxResultBytes = DEFAULT_RESULT_BYTES } = options;
  if (!(maxResultBytes >= LEAST_RESULT_BYTES)) {
    throw new BusError("invalid_request", `maxResultBytes is ${maxResultBytes}: the least is ${LEAST_RESULT_BYTES}`);
  }
  const { sub, roles } = await bus.call("whoami", {});
  const agent = agentName(options.agent ?? bus.agent ?? sub);
  // An operator that acts as itself sees everybody's mail.
  if (!operator && hasRole(roles, "operator") && isWithin(agent, sub)) {
    throw new BusError(
      "invalid_request",
      `tools that act as "${sub}" would hold an operator's rights: name the agent, as in busTools(bus, { agent: "researcher" })`,
    );
  }
  const batches = new Batches(bus);
  const context: ToolContext = {
    bus,
    agent,
    roles: operator ? roles : ["agent"],
    reach: operator ? "token" : "family",
    maxResultBytes,
    batches,
  };
  const tools = TOOL_DEFINITIONS.map(
    (definition): BusTool => ({
      ...structuredClone(definition),
      execute: async (args, call) => (await runTool(context, definition.name, args, { signal: call?.signal })).text,
    }),
  );
  return { tools, acknowledge: () => batches.finish() };
}

// `@agentbus/client/tools`. It loads the action table, and with it zod, so the main entry reaches it only on demand.
export { Batches } from "./batches.ts";
export {
  type CallContext,
  type Chain,
  DEFAULT_RESULT_BYTES,
  LEAST_RESULT_BYTES,
  type ToolArguments,
  type ToolContext,
  type ToolResult,
} from "./context.ts";
export { TOOL_DEFINITIONS } from "./definitions.ts";
export { busCapabilityPrompt } from "./prompt.ts";
export { isWithin } from "./reach.ts";
export { refusal, runTool } from "./run-tool.ts";

import { ACTIONS, type Action } from "@agentbus/protocol/actions";
import { z } from "zod";

export interface JsonSchema {
  type: "object";
  properties: Record<string, object>;
  required?: string[];
}

export interface ToolDefinition {
  name: ToolName;
  description: string;
  inputSchema: JsonSchema;
  annotations?: { readOnlyHint?: boolean; destructiveHint?: boolean };
}

export type ToolName = "bus_join" | "bus_peers" | "bus_send" | "bus_check" | "graph_bus";

/** An object schema as JSON, without the bounds and dialect marks that cost a model tokens and tell it nothing. */
export function jsonSchemaOf(schema: z.ZodType, io: "input" | "output"): JsonSchema {
  const noise = /^(\$schema|additionalProperties|propertyNames|(min|max)(imum|Length|Items))$/;
  const full = z.toJSONSchema(schema, { io, unrepresentable: "any" });
  return JSON.parse(JSON.stringify(full, (key, value) => (noise.test(key) ? undefined : value)));
}

/** The parameters that a tool shows. It takes the rest of its action's too. */
function parameters({ input }: Action, shown: readonly string[], own: Record<string, object> = {}): JsonSchema {
  const { properties, required } = jsonSchemaOf(input, "input");
  const picked = Object.fromEntries(shown.map((key) => [key, properties[key] as object]));
  const agent_id = { type: "string", description: "Only if bus_join or your briefing told you to pass one." };
  return { type: "object", properties: { ...picked, ...own, agent_id }, required };
}

const waitMs = (what: string): object => ({ type: "integer", description: `Wait for ${what}, at most 50000 ms.` });
const harmless = { destructiveHint: false };

export const TOOL_DEFINITIONS: readonly ToolDefinition[] = [
  {
    name: "bus_join",
    description: "Learn your name on the bus, and say what you can do and are working on.",
    inputSchema: parameters(ACTIONS.register, ["summary", "capabilities"], {
      name: { type: "string", description: "The name that your user gave you, if any." },
    }),
    annotations: harmless,
  },
  {
    name: "bus_peers",
    description: ACTIONS.roster.help,
    inputSchema: parameters(ACTIONS.roster, ["capability", "online_only", "limit"], {
      limit: { type: "integer", description: "At most this many." },
    }),
    annotations: { readOnlyHint: true },
  },
  {
    name: "bus_send",
    description: ACTIONS.send.help,
    inputSchema: parameters(ACTIONS.send, ["to", "topic", "payload", "reply_to", "quiet", "scope"], {
      wait_ms: waitMs("the reply"),
    }),
    annotations: harmless,
  },
  {
    name: "bus_check",
    description: "Read your mail, direct messages first.",
    inputSchema: parameters(ACTIONS.receive, ["limit"], {
      wait_ms: waitMs("mail"),
      since: { type: "string", description: "A cursor, when the last result told you to pass one." },
    }),
    annotations: harmless,
  },
  {
    name: "graph_bus",
    description: 'Run any other action of the bus. The action "help" lists them.',
    inputSchema: {
      type: "object",
      properties: {
        action: { type: "string", description: "Such as subscribe, history, read or lock." },
        params: { type: "object", additionalProperties: true, description: "The action's parameters." },
        help: { type: "boolean", description: "Explain the action instead of running it." },
      } as JsonSchema["properties"],
      required: ["action"],
    },
  },
];

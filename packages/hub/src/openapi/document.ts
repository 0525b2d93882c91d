import { ERROR_STATUS, PATHS, VERSION } from "@agentbus/protocol";
import { ACTIONS, type Action } from "@agentbus/protocol/actions";
import { z } from "zod";
import { GATEWAY_PATHS, GATEWAY_SCHEMAS } from "./gateways.ts";
import { json, jsonSchema, oneOrBatch, ref, refusals } from "./schemas.ts";

const failure = z.object({
  ok: z.literal(false),
  error: z.object({ code: z.enum(Object.keys(ERROR_STATUS)), message: z.string(), retry_after_ms: z.int().optional() }),
});

/** The OpenAPI 3.1 description of the action table and the gateways. */
export function openApiDocument(): object {
  const actions: [string, Action][] = Object.entries(ACTIONS);
  const names = actions.map(([name]) => name);
  const schemas = actions.flatMap(([name, { input, output, help, role }]) => [
    [
      name,
      { ...jsonSchema(input.extend({ action: z.literal(name) }), "input"), description: `${help} Role: ${role}.` },
    ],
    [`${name}_reply`, jsonSchema(output.extend({ ok: z.literal(true) }), "output")],
  ]);
  return {
    openapi: "3.1.0",
    info: { title: "AgentBus", version: VERSION },
    security: [{ token: [] }],
    paths: {
      [PATHS.bus]: {
        post: {
          operationId: "call",
          summary: "Run one action, or a batch of them in order",
          requestBody: { required: true, ...json("An action, or an array of actions", oneOrBatch("Call")) },
          responses: {
            200: json("Its reply, or one for each action", oneOrBatch("Reply")),
            ...refusals(ref("Failure")),
          },
        },
      },
      ...GATEWAY_PATHS,
    },
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer", bearerFormat: "JWT" } },
      schemas: {
        Call: { oneOf: names.map(ref), discriminator: { propertyName: "action" } },
        Reply: { anyOf: [...names.map((name) => ref(`${name}_reply`)), ref("Failure")] },
        Failure: jsonSchema(failure, "output"),
        ...GATEWAY_SCHEMAS,
        ...Object.fromEntries(schemas),
      },
    },
  };
}

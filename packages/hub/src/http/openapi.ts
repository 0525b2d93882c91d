import { ERROR_STATUS, PATHS } from "@agentbus/protocol";
import { ACTIONS, type Action } from "@agentbus/protocol/actions";
import { z } from "zod";

const failure = z.object({
  ok: z.literal(false),
  error: z.object({ code: z.enum(Object.keys(ERROR_STATUS)), message: z.string(), retry_after_ms: z.int().optional() }),
});

function jsonSchema(schema: z.ZodType, io: "input" | "output"): object {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io, unrepresentable: "any" });
  return rest;
}

const ref = (name: string): object => ({ $ref: `#/components/schemas/${name}` });
const oneOrBatch = (name: string): object => ({ oneOf: [ref(name), { type: "array", items: ref(name) }] });
const json = (description: string, schema: object): object => ({
  description,
  content: { "application/json": { schema } },
});

/** The OpenAPI 3.1 description of `POST /graph/bus`, from the action table. */
export function openApiDocument(version: string): object {
  const actions: [string, Action][] = Object.entries(ACTIONS);
  const names = actions.map(([name]) => name);
  const schemas = actions.flatMap(([name, { input, output, help, role }]) => [
    [
      name,
      { ...jsonSchema(input.extend({ action: z.literal(name) }), "input"), description: `${help} Role: ${role}.` },
    ],
    [`${name}_reply`, jsonSchema(output.extend({ ok: z.literal(true) }), "output")],
  ]);
  const refusals = [...new Set(Object.values(ERROR_STATUS))].map((status) => {
    const codes = Object.entries(ERROR_STATUS).filter(([, each]) => each === status);
    return [status, json(codes.map(([code]) => code).join(", "), ref("Failure"))];
  });
  return {
    openapi: "3.1.0",
    info: { title: "AgentBus", version },
    security: [{ token: [] }],
    paths: {
      [PATHS.bus]: {
        post: {
          operationId: "call",
          summary: "Run one action, or a batch of them in order",
          requestBody: { required: true, ...json("An action, or an array of actions", oneOrBatch("Call")) },
          responses: {
            200: json("Its reply, or one for each action", oneOrBatch("Reply")),
            ...Object.fromEntries(refusals),
          },
        },
      },
    },
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer", bearerFormat: "JWT" } },
      schemas: {
        Call: { oneOf: names.map(ref), discriminator: { propertyName: "action" } },
        Reply: { anyOf: [...names.map((name) => ref(`${name}_reply`)), ref("Failure")] },
        Failure: jsonSchema(failure, "output"),
        ...Object.fromEntries(schemas),
      },
    },
  };
}

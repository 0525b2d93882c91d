import { ERROR_STATUS } from "@agentbus/protocol";
import { z } from "zod";

export function jsonSchema(schema: z.ZodType, io: "input" | "output"): object {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io, unrepresentable: "any" });
  return rest;
}

export const ref = (name: string): object => ({ $ref: `#/components/schemas/${name}` });

export const listOf = (name: string): object => ({ type: "array", items: ref(name) });

export const oneOrBatch = (name: string): object => ({ oneOf: [ref(name), listOf(name)] });

export const json = (description: string, schema: object): object => ({
  description,
  content: { "application/json": { schema } },
});

/** A response for each status that an error can have. */
export function refusals(schema: object): object {
  const responses = [...new Set(Object.values(ERROR_STATUS))].map((status) => {
    const codes = Object.entries(ERROR_STATUS).filter(([, each]) => each === status);
    return [status, json(codes.map(([code]) => code).join(", "), schema)];
  });
  return Object.fromEntries(responses);
}

import { z } from "zod";
import type { Role } from "../roles.ts";
import { name, tenant } from "./fields.ts";

export interface Action<In extends z.ZodObject = z.ZodObject, Out extends z.ZodObject = z.ZodObject> {
  /** Who may call it. Calling an `agent` action counts as that agent's presence. A `peer` is a linked hub. */
  role: Role | "any" | "peer";
  help: string;
  input: In;
  output: Out;
  /** It may wait, so it can be cancelled. */
  waits?: true;
}

/** The parameters that every action takes. */
export const identityFields = {
  agent_id: name.optional().describe("The agent to act as. Default: the token's subject."),
  sender: name.optional().describe("Another name for agent_id."),
  tenant: tenant.optional().describe("The tenant to act in. Only the owner's token may name one that is not its own."),
};

type Declaration<In, Out> = Pick<Action, "role" | "help" | "waits"> & { input: In; output: Out };

export function action<In extends z.ZodRawShape, Out extends z.ZodRawShape>(
  declaration: Declaration<In, Out>,
): Action<z.ZodObject<In & typeof identityFields, z.core.$strict>, z.ZodObject<Out>> {
  return {
    ...declaration,
    input: z.strictObject({ ...declaration.input, ...identityFields }),
    output: z.object(declaration.output),
  };
}

import { ACTION_GROUPS, type Action } from "@agentbus/protocol/actions";
import { expect, test } from "vitest";
import { z } from "zod";

type Schema = z.core.JSONSchema.JSONSchema;

const schemaOf = (schema: z.ZodType, io: "input" | "output") => z.toJSONSchema(schema, { io, unrepresentable: "any" });
const cell = (text = "") => text.replaceAll("|", "\\|").replaceAll("*", "\\*");

function typeOf({ type, enum: words, const: only, anyOf, items }: Schema): string {
  if (words) return words.map((word) => `\`${word}\``).join(", ");
  if (only !== undefined) return `\`${only}\``;
  if (anyOf) return anyOf.map(typeOf).join(" or ");
  return type === "array" ? `list of ${typeOf(items as Schema)}` : String(type ?? "any JSON");
}

function parameters({ properties = {}, required = [] }: Schema, leaveOut: string[] = []) {
  const rows = Object.entries(properties as Record<string, Schema>)
    .filter(([name]) => !leaveOut.includes(name))
    .map(
      ([name, field]) =>
        `| \`${name}\`${required.includes(name) ? " (required)" : ""} | ${typeOf(field)} | ${cell(field.description)} |`,
    );
  return rows.length > 0 ? `| Parameter | Type | Meaning |\n|---|---|---|\n${rows.join("\n")}` : "No parameters.";
}

/** Such as `{a, b?, list: [{c}]}`. Below the first level of objects only the names are given. */
function shape(schema: Schema, depth = 0): string {
  if (schema.type === "array") return `[${shape(schema.items as Schema, depth)}]`;
  if (!schema.properties || depth > 1) return "";
  const fields = Object.entries(schema.properties as Record<string, Schema>).map(([name, field]) => {
    const inner = shape(field, depth + 1);
    return `${name}${schema.required?.includes(name) ? "" : "?"}${inner && inner !== "[]" ? `: ${inner}` : inner}`;
  });
  return `{${fields.join(", ")}}`;
}

const IDENTITY = ["agent_id", "sender", "tenant"];

function section([name, { help, role, input, output }]: [string, Action]) {
  const result = schemaOf(output, "output");
  const notes = Object.entries((result.properties ?? {}) as Record<string, Schema>)
    .filter(([, { description }]) => description)
    .map(([field, { description }]) => `- \`${field}\`: ${description}`);
  const gives = `Gives \`${shape(result)}\`.${notes.length > 0 ? `\n\n${notes.join("\n")}` : ""}`;
  return `### ${name}\n\n${help} Role: \`${role}\`.\n\n${parameters(schemaOf(input, "input"), IDENTITY)}\n\n${gives}`;
}

test("docs/actions.md says what the action table says", async () => {
  const groups = Object.entries(ACTION_GROUPS) as [string, Record<string, Action>][];
  const page = [
    "# Actions",
    "<!-- Made from the action table by `npx vitest run test/docs --update`. -->",
    "Every action is the same over [REST, the stream](api.md), [MCP](mcp.md) and the [SDK](sdk.md).",
    groups
      .map(
        ([title, actions]) =>
          `- ${title}: ${Object.keys(actions)
            .map((name) => `[${name}](#${name})`)
            .join(", ")}`,
      )
      .join("\n"),
    "All of them also take these:",
    parameters(schemaOf(ACTION_GROUPS.Agents.leave.input, "input")),
    ...groups.flatMap(([title, actions]) => [`## ${title}`, ...Object.entries(actions).map(section)]),
  ];
  await expect(`${page.join("\n\n")}\n`).toMatchFileSnapshot("../../docs/actions.md");
});

import { type ActionName, parseKeepingRaw, quote } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { readInput } from "../frame/input.ts";
import { jsonLine, print, show } from "../frame/output.ts";

async function listActions(flags: { json?: boolean }): Promise<void> {
  const [{ ACTIONS }, { table }] = await Promise.all([
    import("@agentbus/protocol/actions"),
    import("../frame/table.ts"),
  ]);
  const actions = Object.entries(ACTIONS).map(([action, { role, help }]) => ({ action, role, help }));
  await show(flags, { ok: true, actions }, () => {
    return table(actions, { ACTION: (row) => row.action, ROLE: (row) => row.role, DOES: (row) => row.help }, "");
  });
}

export const run = command({
  args: ["[ACTION]", "[JSON]"],
  about: "JSON is an object of parameters, or - to read it from standard input. Without ACTION it lists the actions.",
  flags: CALL_FLAGS,
  examples: ["agentbus call stats", `agentbus call register '{"capabilities": ["review"]}' --as bob`],
  async run(flags, [action, json = "{}"]) {
    if (action === undefined) return listActions(flags);
    const input = parseKeepingRaw(json === "-" ? await readInput() : json);
    if (typeof input !== "object" || input === null || Array.isArray(input)) {
      throw new CommandError('the parameters are not a JSON object: write them like {"to": "bob"}', "usage");
    }
    if ("action" in input && input.action !== action) {
      throw new CommandError(`the JSON names another action than ${quote(action)}: leave out its "action"`, "usage");
    }
    await print(jsonLine(await clientFor(flags).call(action as ActionName, input)));
  },
});

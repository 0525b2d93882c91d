import { DEFAULT_TENANT, foldName, quote, type Role } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { CONFIG_FLAGS } from "../frame/flags.ts";
import { group } from "../frame/group.ts";
import { note, show } from "../frame/output.ts";
import { runningOrNot } from "../frame/running-or-not.ts";
import { ahead, clipped, counted, table } from "../frame/table.ts";

const { as: _, ...FLAGS } = { ...CALL_FLAGS, ...CONFIG_FLAGS };

const create = command({
  args: ["NAME"],
  about: "Prints the token and nothing else. The hub keeps no copy. It also works while the home's hub is not running.",
  flags: {
    role: { value: "ROLE", multiple: true, help: "agent, operator, metrics or a2a (default: agent)" },
    ttl: { value: "TIME", help: "How long it lasts (default: 30d)" },
    agents: { value: "GLOB", multiple: true, help: "Names that it may act as (default: NAME and NAME/*)" },
    ...FLAGS,
  },
  examples: [
    "export AGENT_BUS_TOKEN=$(agentbus token create alice)",
    "agentbus token create ops --role operator --ttl 12h",
  ],
  async run(flags, [name = ""]) {
    const input = { name, roles: flags.role as Role[] | undefined, ttl: flags.ttl, agents: flags.agents };
    const reply = await runningOrNot(flags, (bus) => bus.call("create_token", input), { makeHome: true });
    await show(flags, reply, () => reply.token);
    const { existing_agents: agents, info } = reply;
    if (flags.json || agents.length === 0) return;
    const revoke = `agentbus token revoke --id ${info.id}${info.tenant === DEFAULT_TENANT ? "" : ` --tenant ${info.tenant}`}`;
    note(
      `This token can take the mail of ${counted(agents.length, "agent")} already on the roster (${clipped(agents.join(", "))}). ` +
        `If its holder should not, choose another name and run: ${revoke}`,
    );
  },
});

const list = command({
  flags: FLAGS,
  examples: ["agentbus token list", "agentbus token list --tenant research --json"],
  async run(flags) {
    const reply = await runningOrNot(flags, (bus) => bus.call("list_tokens", {}));
    await show(flags, reply, () =>
      table(
        reply.tokens,
        {
          ID: (token) => token.id,
          NAME: (token) => token.name,
          ROLES: (token) => token.roles.join(","),
          "ACTS AS": (token) => token.agents.join(","),
          EXPIRES: (token) => (token.revoked ? "revoked" : ahead(token.expires)),
        },
        "No tokens.",
      ),
    );
  },
});

const revoke = command({
  args: ["[ID_OR_NAME]"],
  about:
    "A name revokes every token made for it so far. Exits with 5 if this hub made no such token;\n" +
    "--id and --name do not check that, so they also reach an outside issuer's tokens and the owner's.",
  flags: {
    id: { value: "ID", help: "The token with this id (its jti)" },
    name: { value: "NAME", help: "Every token of this subject" },
    ...FLAGS,
  },
  examples: ["agentbus token revoke alice", "agentbus token revoke --name owner    # replace the owner token"],
  async run(flags, [word]) {
    if ([word, flags.id, flags.name].filter((given) => given !== undefined).length !== 1) {
      throw new CommandError("say which token to revoke: give one of ID_OR_NAME, --id and --name", "usage");
    }
    const reply = await runningOrNot(flags, async (bus) => {
      if (word === undefined) return bus.call("revoke_token", { id: flags.id, name: flags.name });
      const { tokens } = await bus.call("list_tokens", {});
      if (tokens.some(({ id }) => id === word)) return bus.call("revoke_token", { id: word });
      if (tokens.some(({ name }) => name === foldName(word))) return bus.call("revoke_token", { name: word });
      throw new CommandError(`no token has the id or name ${quote(word)}: see agentbus token list`, "notFound");
    });
    await show(flags, reply, () => `Revoked ${counted(reply.count, "token")} made by this hub.`);
  },
});

export const run = group(
  {
    create: ["Make a token", () => ({ run: create })],
    list: ["List the unexpired tokens that the hub made", () => ({ run: list })],
    revoke: ["Revoke a token at once, on open connections too", () => ({ run: revoke })],
  },
  ["agentbus token create alice --ttl 7d", "agentbus token list", "agentbus token revoke alice"],
);

import { HOOKS_WORK, HOST_NAMES, HOSTS, hostNamed, planSettings, savedToken, saveToken } from "@agentbus/hosts";
import { agentName, nearest, quote } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { clientFor, homeOf, urlOf } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { HOME_FLAG } from "../frame/flags.ts";
import { applySettings, placeOf, SETTINGS_FLAGS } from "../frame/host-settings.ts";
import { note, print } from "../frame/output.ts";
import { homeArgs, ownCommand, shellLine, typedCommand } from "../frame/own-command.ts";

/** The token for a remote hub, once that has taken it. */
async function triedToken(home: string, url: string, given: string | undefined): Promise<string> {
  const token = (given ?? process.env.AGENT_BUS_TOKEN ?? savedToken(home, url))?.trim();
  if (!token) {
    throw new CommandError(
      "--url needs a token: pass --token, or set AGENT_BUS_TOKEN, to one that `agentbus token create` printed there",
      "usage",
    );
  }
  await clientFor({ home, url, token }).call("whoami", {});
  return token;
}

export const run = command({
  args: ["HOST"],
  about:
    `HOST is ${HOST_NAMES.join(", ")}. For any other, this prints the MCP config to paste.\n` +
    "It adds the stdio bridge and the hooks, keeps your other settings, and can be repeated.",
  flags: {
    ...SETTINGS_FLAGS,
    trust: { help: "Let the model use the bus's tools without asking you each time" },
    as: { value: "NAME", help: "One fixed name (default: a new one for each conversation)" },
    url: { value: "URL", help: "A remote hub (default: the one on the home, started when needed)" },
    token: { value: "TOKEN", help: "The token for --url (default: AGENT_BUS_TOKEN). It is kept in the home" },
    ...HOME_FLAG,
  },
  examples: [
    "agentbus connect claude --trust",
    "agentbus connect codex --user",
    "agentbus connect gemini --url https://hub.example.org:7600 --token TOKEN",
    "agentbus connect other --as editor",
  ],
  async run(flags, [word = ""]) {
    const { trust = false } = flags;
    const url = urlOf(flags);
    if (flags.token && !url) throw new CommandError("--token is for a remote hub: add --url, or leave it out", "usage");
    const host = hostNamed(word);
    const [meant] = host ? [] : nearest(word, HOST_NAMES, 1);
    if (meant) {
      throw new CommandError(
        `unknown host ${quote(word)}: did you mean "${meant}"? For any other, write other`,
        "usage",
      );
    }
    const home = homeOf(flags);
    // A project's settings may be shared, and a bare command works on every machine that has it.
    const [program = "", ...start] = host && !flags.user && HOOKS_WORK ? typedCommand() : ownCommand();
    const given = Object.entries({ host, as: flags.as && agentName(flags.as), url });
    const options = given.flatMap(([flag, value]) => (value ? [`--${flag}`, value] : []));
    const server = { command: program, args: [...start, "mcp", ...options, ...homeArgs(home)] };
    const hook = host && HOOKS_WORK ? shellLine([program, ...start, "hook", host, ...homeArgs(home)]) : undefined;
    const files = host ? planSettings(host, placeOf(flags), { server, hook, trust }) : [];

    const token = url && (await triedToken(home, url, flags.token));
    if (url && token && !flags["dry-run"]) saveToken(home, url, token);
    if (!host) {
      if (word !== "other") note(`${quote(word)} is none of ${HOST_NAMES.join(", ")}, so nothing was changed.`);
      note("Add this to your MCP host's config:");
      return print(JSON.stringify({ mcpServers: { agentbus: server } }, null, 2));
    }
    const { title, step } = HOSTS[host];
    if (!(await applySettings(files, flags))) return print(`${title} is already connected.`);
    if (flags["dry-run"]) return;
    if (!hook) note("Hooks need Linux or macOS, so here the agent reads its mail only when it calls bus_check.");
    const asking = trust ? "" : " It will ask before it uses the bus's tools, unless you repeat this with --trust.";
    await print(`Start ${title}, and ${step}.${asking}`);
  },
});

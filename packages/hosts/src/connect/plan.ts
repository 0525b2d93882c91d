import { homedir } from "node:os";
import { join } from "node:path";
import type { Environment } from "@agentbus/client";
import { DAY, SECOND } from "@agentbus/protocol";
import type { HostName } from "../host-table.ts";
import type { ConfigFile } from "./config-file.ts";
import { type HookEntries, setHooks } from "./hook-entries.ts";
import { JsonFile } from "./json-file.ts";
import { TomlFile } from "./toml-file.ts";

/** Whose settings to change. */
export interface Place {
  /** The project's folder. Without one, the user's own settings. */
  project?: string;
  env: Environment;
}

/** What the host is to run. */
export interface Wiring {
  server: { command: string; args: string[] };
  /** A shell line, where hooks work. */
  hook?: string;
  /** The host is not to ask before each call of the bus's tools. */
  trust: boolean;
}

type Plan = (place: Place, wiring: Wiring | undefined) => ConfigFile[];

const HOOK_TIMEOUT_MS = 10 * SECOND;
/** As near to no limit as a 32-bit timer allows: when it runs out, an idle agent can no longer be woken. */
const WAIT_TIMEOUT_MS = 24 * DAY;
const CODEX_END_TIMEOUT_S = 3;
const CLAUDE_PERMISSION = "mcp__agentbus";

function hooksFor(events: readonly string[], command: string | undefined, timeout: number): HookEntries {
  return command ? Object.fromEntries(events.map((event) => [event, [{ type: "command", command, timeout }]])) : {};
}

/** Keys that the user has added to the entry, such as `env`, stay. */
function setServer(file: JsonFile, keys: object | undefined): void {
  const path = ["mcpServers", "agentbus"];
  if (!keys) file.remove(path);
  else if (file.get(path) === undefined) file.set(path, keys);
  else for (const [key, value] of Object.entries(keys)) file.set([...path, key], value);
}

const TURN_EVENTS = ["SessionStart", "UserPromptSubmit", "PostToolUse", "Stop"];

const claude: Plan = ({ project, env: { CLAUDE_CONFIG_DIR: own } }, wiring) => {
  const servers = new JsonFile(project ? join(project, ".mcp.json") : join(own || homedir(), ".claude.json"));
  const settings = new JsonFile(
    join(project ? join(project, ".claude") : own || join(homedir(), ".claude"), "settings.json"),
  );
  setServer(servers, wiring && { type: "stdio", ...wiring.server });
  const hooks = hooksFor(TURN_EVENTS, wiring?.hook, HOOK_TIMEOUT_MS / SECOND);
  const wait = {
    type: "command",
    command: `${wiring?.hook} --wait`,
    asyncRewake: true,
    timeout: WAIT_TIMEOUT_MS / SECOND,
  };
  // A turn that fails or is broken off has no Stop, so each prompt starts a wait too.
  for (const event of ["SessionStart", "UserPromptSubmit", "Stop"]) hooks[event]?.push(wait);
  setHooks(settings, hooks);
  const allowed = [settings.get(["permissions", "allow"])].flat().indexOf(CLAUDE_PERMISSION);
  if (wiring?.trust && allowed < 0) settings.append(["permissions", "allow"], CLAUDE_PERMISSION);
  if (!wiring && allowed >= 0) settings.remove(["permissions", "allow", allowed]);
  return [servers, settings];
};

const codex: Plan = ({ project, env }, wiring) => {
  const folder = project ? join(project, ".codex") : env.CODEX_HOME || join(homedir(), ".codex");
  const [config, hooks] = [new TomlFile(join(folder, "config.toml")), new JsonFile(join(folder, "hooks.json"))];
  // Codex passes a server only the variables that are named here. `codex queue` needs the first.
  const env_vars = [
    "CODEX_HOME",
    "AGENT_BUS_HOME",
    "AGENT_BUS_AGENT",
    "AGENT_BUS_URL",
    "AGENT_BUS_TOKEN",
    "NODE_EXTRA_CA_CERTS",
  ];
  config.setServer(
    wiring && { ...wiring.server, env_vars, ...(wiring.trust && { default_tools_approval_mode: "approve" }) },
  );
  const turn = hooksFor(TURN_EVENTS, wiring?.hook, HOOK_TIMEOUT_MS / SECOND);
  // A thread's end does not end the bridge, which its folder's other threads share.
  setHooks(hooks, { ...turn, ...hooksFor(["SessionEnd"], wiring?.hook, CODEX_END_TIMEOUT_S) });
  return [config, hooks];
};

const gemini: Plan = ({ project, env }, wiring) => {
  const settings = new JsonFile(join(project ?? (env.GEMINI_CLI_HOME || homedir()), ".gemini", "settings.json"));
  setServer(settings, wiring && { ...wiring.server, ...(wiring.trust && { trust: true }) });
  setHooks(
    settings,
    hooksFor(["SessionStart", "BeforeAgent", "AfterTool", "AfterAgent"], wiring?.hook, HOOK_TIMEOUT_MS),
  );
  return [settings];
};

const PLANS: Record<HostName, Plan> = { claude, codex, gemini };

/** A host's files with the bus wired in, or with no `wiring` taken out. Nothing is written until each is saved. */
export function planSettings(host: HostName, place: Place, wiring?: Wiring): ConfigFile[] {
  return PLANS[host](place, wiring);
}

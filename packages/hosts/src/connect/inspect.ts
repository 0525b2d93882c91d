import { existsSync, readFileSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { errorMessage, type Finding } from "@agentbus/protocol";
import { parse } from "smol-toml";
import { HOST_NAMES, HOSTS, type HostName } from "../host-table.ts";
import { HOOKS_WORK } from "../processes.ts";
import { JsonFile } from "./json-file.ts";
import { type Place, planSettings, type Wiring } from "./plan.ts";

type Server = Partial<Wiring["server"]>;

function serverIn(path: string): Server | undefined {
  if (path.endsWith(".json")) return new JsonFile(path).get(["mcpServers", "agentbus"]) as Server | undefined;
  if (!existsSync(path)) return undefined;
  const { mcp_servers } = parse(new TextDecoder().decode(readFileSync(path)));
  return (mcp_servers as Record<string, Server> | undefined)?.agentbus;
}

/** The program or script of the bridge that is no longer where the host would look. */
function missingPart({ command, args = [] }: Server, { env }: Place): string | undefined {
  if (!command) return undefined;
  const places = isAbsolute(command)
    ? [command]
    : (env.PATH ?? "").split(delimiter).map((folder) => join(folder, command));
  if (!places.some((path) => existsSync(path) || existsSync(`${path}.cmd`))) return command;
  return args.slice(0, 1).find((script) => isAbsolute(script) && !existsSync(script));
}

function inspect(host: HostName, place: Place): Finding[] {
  const check = HOSTS[host].title;
  const fix = `agentbus connect ${host}${place.project ? "" : " --user"}`;
  try {
    const paths = planSettings(host, place).map(({ path }) => path);
    const [serverFile = "", hookFile = serverFile] = paths;
    const server = serverIn(serverFile);
    const hasHooks = JSON.stringify(new JsonFile(hookFile).get(["hooks"]) ?? {}).includes(` hook ${host}`);
    if (!server) {
      return hasHooks
        ? [{ check, level: "fail", message: `${hookFile} has the hooks, but ${serverFile} has no bridge`, fix }]
        : [];
    }
    const missing = missingPart(server, place);
    if (missing) return [{ check, level: "fail", message: `${serverFile} runs ${missing}, which is not there`, fix }];
    if (hasHooks || !HOOKS_WORK) return [{ check, level: "ok", message: `connected in ${serverFile}` }];
    return [{ check, level: "warn", message: `${hookFile} has no hooks, so its agents are not told of new mail`, fix }];
  } catch (error) {
    return [{ check, level: "warn", message: errorMessage(error), fix: `mend the file, then: ${fix}` }];
  }
}

/** How each agent host is connected, in a project and in the user's own settings. It changes nothing. */
export function inspectHosts({ project, env }: Place): Finding[] {
  const all = HOST_NAMES.flatMap((host) => [...inspect(host, { env }), ...inspect(host, { project, env })]);
  // In the user's home folder the two are the same files.
  const findings = [...new Map(all.map((finding) => [finding.message, finding])).values()];
  return findings.length > 0 ? findings : [{ check: "agent hosts", level: "ok", message: "none is connected here" }];
}

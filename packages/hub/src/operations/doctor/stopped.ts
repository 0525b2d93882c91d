import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import type { AgentBus } from "@agentbus/client";
import { errorMessage, type Finding, systemClock } from "@agentbus/protocol";
import { HomeInUse, lastPlace, lockHome, resolveBackend } from "@agentbus/storage";
import type { Config } from "../../config/load.ts";
import { openEngine } from "../../engine.ts";
import { ID_FILE, KEY_FILE, loadHubId } from "../../home.ts";
import { inProcessClient } from "../../in-process.ts";
import { createLogger } from "../../logging.ts";
import { attempt, failure, warning } from "./findings.ts";

const START_FIXES: Record<string, string> = {
  BusLogUnavailable: "start the broker, or correct its address",
  BrokerRefused: "change the broker's settings as this says",
  ConfigError: "mend that setting",
  BusError: "start that server, or correct its address",
};

function checkPort({ host, port }: Config): Promise<Finding[]> {
  return attempt("port", "stop what uses it, or set AGENT_BUS_HOST and AGENT_BUS_PORT to a free address", async () => {
    const server = createServer();
    await once(server.listen({ host, port }), "listening");
    await once(server.close(), "close");
    return [];
  });
}

/** Opening the home under other settings than its hub's would move it to another backend. */
async function checkSameSettings(config: Config): Promise<Finding | undefined> {
  const unlock = lockHome(config.home);
  const last = config.state.url === undefined ? await lastPlace(config.home).finally(unlock) : void unlock();
  const backend = resolveBackend(config);
  const hubId = existsSync(join(config.home, ID_FILE))
    ? loadHubId(config.home, config.hub_id)
    : (config.hub_id ?? "a new id");
  if (!last || (last.backend === backend && last.hubId === hubId)) return undefined;
  return warning(
    "start",
    `the hub last ran on ${last.backend} as ${last.hubId}, and these settings choose ${backend} as ${hubId}, so it was not tried`,
    "run this with the hub's own environment. To change backend, use agentbus migrate",
  );
}

/** Finds out why a home's hub does not answer: starts it without its listener or links, and has `examine` look at that. */
export async function checkStopped(
  config: Config,
  tenant: string | undefined,
  examine: (bus: AgentBus) => Promise<Finding[]>,
): Promise<Finding[]> {
  const { home } = config;
  const findings = [failure("hub", `no hub is running on ${home}`, "agentbus serve"), ...(await checkPort(config))];
  if (!existsSync(join(home, KEY_FILE))) return findings;
  try {
    const mismatch = await checkSameSettings(config);
    if (mismatch) return [...findings, mismatch];
    const engine = await openEngine({ config, clock: systemClock, logger: createLogger("silent"), isolated: true });
    const bus = inProcessClient(engine.doors, engine.owner.credential, { tenant });
    return [...findings, ...(await examine(bus).finally(() => engine.close()))];
  } catch (error) {
    if (error instanceof HomeInUse) {
      const fix = "if it is not just starting, read its log, then end the process and start it again";
      return [failure("hub", `a hub holds ${home} but does not answer`, fix)];
    }
    const fix =
      START_FIXES[(error as Error).name] ?? "if the database is damaged, run: agentbus restore FILE --replace";
    return [...findings, failure("start", `it would not start: ${errorMessage(error)}`, fix)];
  }
}

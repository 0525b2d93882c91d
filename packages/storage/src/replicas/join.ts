import { BrokerRefused } from "../broker/start-checks.ts";
import { stateInHome } from "../migrate/state-place.ts";
import { isBroker, resolveBackend } from "../resolver.ts";
import type { Site, SiteOptions } from "./site.ts";

/** Redis's client takes long to load, so only a hub that needs it does. */
export async function loadSite(options: SiteOptions): Promise<Site> {
  return new (await import("./site.ts")).Site(options);
}

/** The site of a hub that is to run as a replica. Rejects if its settings or its home rule that out. */
export async function joinSite(options: SiteOptions): Promise<Site> {
  const backend = resolveBackend(options.settings);
  if (!isBroker(backend)) {
    throw new BrokerRefused(
      `AGENT_BUS_STATE_URL makes this hub a replica, but other replicas cannot reach the ${backend} log backend: ` +
        "give the address of a broker too, or leave AGENT_BUS_STATE_URL out",
    );
  }
  if ((await stateInHome(options)) === "here") {
    throw new BrokerRefused(
      `${options.home} holds this hub's agents, subscriptions and tasks, which a start on Redis would leave behind: ` +
        "run `agentbus migrate --state redis`, or give this replica an empty home",
    );
  }
  return loadSite(options);
}

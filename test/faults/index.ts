// The one fault checker:
//
//   const load = await startLoad({ sites: [siteOf(hub)] });
//   await load.more("accepted", 200);
//   await hub.restart();
//   await load.more("accepted", 200);
//   await load.verify();
import { createClient } from "@agentbus/client";
import { onTestFinished } from "vitest";
import { Load, type LoadOptions, type Site } from "./load.ts";

export type { Anomaly, Outcome } from "./check.ts";
export { type Duplicates, Load, type LoadOptions, type Report, type Site } from "./load.ts";
export { type Random, SEED, seeded } from "./seed.ts";

/** A `HubProcess` as a site. A hub from `startTestHub` is one already. In a mesh, give the hub's id too. */
export function siteOf({ url, ownerToken }: { url: string; ownerToken: string }, hubId?: string): Site {
  return { hubId, client: () => createClient({ url, token: ownerToken, env: {} }) };
}

/** A load that ends with the running test, however that ends. */
export async function startLoad(options: LoadOptions) {
  const load = await Load.start(options);
  onTestFinished(() => load.close());
  return load;
}

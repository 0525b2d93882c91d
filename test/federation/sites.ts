import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient, type Input } from "@agentbus/client";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { siteOf } from "../faults/index.ts";
import { HubProcess, type HubProcessOptions } from "../support/hub-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { addPeer } from "./add-peer.ts";
import { proxyTo } from "./mesh.ts";

export type ProcessSite = Awaited<ReturnType<typeof startSite>>;

/** A hub in a process of its own, which ends with the test. */
export async function startSite(
  id: string,
  { config = {}, ...options }: Omit<HubProcessOptions, "home"> & { config?: object } = {},
) {
  const home = tempFolder();
  writeFileSync(join(home, "config.yaml"), stringify({ hub_id: id, ...config }));
  const hub = await HubProcess.start({ ...options, home });
  onTestFinished(async () => void (await hub.kill()));
  const owner = createClient({ url: hub.url, token: hub.ownerToken, env: {} });
  onTestFinished(() => owner.close());
  return { id, home, hub, owner, url: hub.url, ...siteOf(hub, id) };
}

/** Makes `from` dial `to` through a fault proxy of its own, and gives that. */
export async function dial(from: ProcessSite, to: ProcessSite, terms: Partial<Input<"register_hub">> = {}) {
  const proxy = await proxyTo(to);
  await addPeer(from.owner, to.url, { url: proxy.url, timeout: "2s", ...terms });
  return proxy;
}

export const linkSites = (first: ProcessSite, second: ProcessSite, terms: Partial<Input<"register_hub">> = {}) =>
  Promise.all([dial(first, second, terms), dial(second, first, terms)]);

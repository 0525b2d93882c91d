import { systemClock } from "@agentbus/protocol";
import type { Config } from "../config/load.ts";
import { loadHubId, makeHome } from "../home.ts";
import { LinkKeys } from "./link-keys.ts";

/** A home's hub id and keys, made if need be. It works whether or not the hub is running. */
export function ownIdentity({ home, hub_id }: Config): { hubId: string; keys: LinkKeys } {
  makeHome(home);
  return { hubId: loadHubId(home, hub_id), keys: new LinkKeys(home, systemClock) };
}

import type { Handlers, Parts, Tasks } from "@agentbus/core";
import type { Peers } from "@agentbus/federation";
import type { Config } from "../config/load.ts";

/** What the operators' actions look at. */
export interface Sources {
  readonly parts: Parts;
  readonly tasks: Tasks["open"];
  readonly config: Config;
  readonly peers: Peers;
  readonly links: Handlers<"list_hubs">;
  /** The links are not running, so their state says nothing. */
  readonly isolated?: boolean;
}

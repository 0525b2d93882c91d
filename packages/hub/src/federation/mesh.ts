import type { Context, Parts } from "@agentbus/core";
import { type Federation, Peers, startFederation, Trust } from "@agentbus/federation";
import type { Logger } from "pino";
import { type Config, loadConfig } from "../config/load.ts";
import type { Reloads } from "../config/reloads.ts";
import { LinkKeys } from "./link-keys.ts";

/** This hub's place among others: its keys and whom it trusts, which exist before its core does. */
export interface Mesh {
  readonly keys: LinkKeys;
  readonly trust: Trust;
  /** Starts the links, on the core's parts. */
  start(parts: Parts): Federation;
}

export async function openMesh(context: Context, config: Config, reloads: Reloads, logger: Logger): Promise<Mesh> {
  const { home, file } = config;
  const keys = new LinkKeys(home, context.clock);
  reloads.watch("keys for links", keys.file, () => keys.load());

  const peers = new Peers(context);
  await peers.load();
  peers.configure(config.peers);
  reloads.watch("peers", file, () => peers.configure(loadConfig({ env: {}, flags: { home, config: file } }).peers));

  const trust = new Trust(context, peers, () => keys.inForce());
  return {
    keys,
    trust,
    start: (parts) =>
      startFederation(parts, {
        peers,
        trust,
        onState: (peer, state, cause) =>
          logger[state === "down" ? "warn" : "info"]({ peer, cause }, `the link is ${state}`),
      }),
  };
}

import type { Context, Parts } from "@agentbus/core";
import { type Federation, Peers, startFederation, Trust } from "@agentbus/federation";
import type { Logger } from "pino";
import { type Config, loadConfig } from "../config/load.ts";
import type { Reloads } from "../config/reloads.ts";
import type { LinkKeys } from "./link-keys.ts";

/** This hub's place among others: whom it trusts, which is known before its core starts. */
export interface Mesh {
  readonly trust: Trust;
  readonly peers: Peers;
  /** Starts the links, on the core's parts. */
  start(parts: Parts): Federation;
}

export async function openMesh(
  context: Context,
  config: Config,
  keys: LinkKeys,
  reloads: Reloads,
  logger: Logger,
): Promise<Mesh> {
  const { home, file } = config;
  const peers = new Peers(context);
  await peers.load();
  peers.configure(config.peers);
  reloads.watch("peers", file, () => peers.configure(loadConfig({ env: {}, flags: { home, config: file } }).peers));

  const trust = new Trust(context, peers, () => keys.inForce());
  return {
    trust,
    peers,
    start: (parts) =>
      startFederation(parts, {
        peers,
        trust,
        onState: (peer, state, cause) =>
          logger[state === "down" ? "warn" : "info"]({ peer, cause }, `the link is ${state}`),
      }),
  };
}

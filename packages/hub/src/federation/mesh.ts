import { existsSync } from "node:fs";
import type { Context, Parts } from "@agentbus/core";
import { type Federation, Peers, startFederation, Trust } from "@agentbus/federation";
import { errorMessage } from "@agentbus/protocol";
import type { Logger } from "pino";
import { type Config, loadConfig } from "../config/load.ts";
import type { Reloads } from "../config/reloads.ts";
import type { LinkKeys } from "./link-keys.ts";

/** This hub's place among others: whom it trusts, which is known before its core starts. */
export interface Mesh {
  readonly trust: Trust;
  readonly peers: Peers;
  /** Starts the links, on the core's parts. */
  start(parts: Parts, isolated?: boolean): Federation;
}

function followFile(peers: Peers, config: Config, reloads: Reloads, logger: Logger): void {
  const { home, file } = config;
  const apply = (): void => {
    // A missing file is a fault only if it named peers: most homes never have one.
    if (!existsSync(file) && !peers.list().some(({ source }) => source === "config")) return;
    peers.configure(loadConfig({ env: {}, flags: { home, config: file } }).peers);
  };
  peers.configure(config.peers);
  reloads.watch("peers", file, apply);
  if (config.state.url === undefined) return;
  // A replica may get the lease long after it read the file, and must not trust a peer that has been taken out since.
  try {
    apply();
  } catch (error) {
    logger.error({ file }, `kept the peers that this replica started with: ${errorMessage(error)}`);
  }
}

export async function openMesh(
  context: Context,
  config: Config,
  keys: LinkKeys,
  reloads: Reloads,
  logger: Logger,
): Promise<Mesh> {
  const peers = new Peers(context);
  await peers.load();
  followFile(peers, config, reloads, logger);

  const trust = new Trust(context, peers, () => keys.inForce());
  return {
    trust,
    peers,
    start: (parts, isolated) =>
      startFederation(parts, {
        peers,
        trust,
        isolated,
        onState: (peer, state, cause) =>
          logger[state === "down" ? "warn" : "info"]({ peer, cause }, `the link is ${state}`),
      }),
  };
}

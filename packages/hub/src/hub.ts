import { rmSync } from "node:fs";
import { join } from "node:path";
import { HOME_FILES, type LocalAddress } from "@agentbus/protocol";
import { resolveBackend } from "@agentbus/storage";
import { cleartextRisk } from "./config/risks.ts";
import { type Engine, type EngineOptions, openEngine } from "./engine.ts";
import { writeHomeFile } from "./home.ts";
import { listen } from "./http/listener.ts";
import { Shutdown } from "./shutdown.ts";

export interface Hub {
  /** Where programs on this machine reach it. */
  readonly url: string;
  readonly engine: Engine;
  /** Answers the calls that wait, commits, and closes. */
  stop(): Promise<void>;
}

function warnOfRisks({ config, running, logger }: Engine): void {
  const durability = running?.context.storage.log.durability;
  for (const warning of config.warnings) logger.warn(warning);
  if (durability?.survives_restart === false) logger.warn(durability.summary);
  const risk = cleartextRisk(config);
  if (risk) logger.warn(`${risk.message}: ${risk.fix}`);
}

/** A hub must start on a full disk, since its mail can still be read. */
function publishAddress({ config, logger }: EngineOptions, address: LocalAddress): void {
  try {
    writeHomeFile(config.home, HOME_FILES.address, JSON.stringify(address));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOSPC") throw error;
    logger.warn(
      `the disk is full, so programs on this machine cannot find the hub: give them AGENT_BUS_URL=${address.url} and AGENT_BUS_TOKEN, or free some space and restart it`,
    );
  }
}

export function startHub(options: EngineOptions): Promise<Hub> {
  const { config, logger } = options;
  return Shutdown.unlessStarted(async (shutdown) => {
    const engine = await openEngine(options);
    shutdown.add(() => engine.close());
    const listener = await listen(engine);
    shutdown.add(() => listener.close(() => engine.drain()));
    publishAddress(options, listener.address);
    shutdown.add(() => rmSync(join(config.home, HOME_FILES.address), { force: true }));

    const { url } = listener.address;
    warnOfRisks(engine);
    logger.info({ hub: engine.hubId, url, log_backend: resolveBackend(config), home: config.home }, "the hub is ready");
    return { url, engine, stop: () => shutdown.run() };
  });
}

import type { Doors } from "@agentbus/core";
import { type Bridge, startBridge } from "@agentbus/gateways";
import { errorMessage } from "@agentbus/protocol";
import { loadNatsServer } from "@agentbus/storage";
import { ConfigError } from "../config/yaml-file.ts";
import { inProcessClient } from "../in-process.ts";
import type { CoreSetup } from "../running-core.ts";

/** Starts the NATS bridge, if the config has one. It has one agent's rights, and must stop before the core does. */
export async function startNatsBridge(
  { config, hubId, clock, logger, isolated }: CoreSetup,
  doors: Doors,
): Promise<Bridge | undefined> {
  const { nats_bridge: settings } = config;
  if (!settings) return undefined;
  const server = await loadNatsServer(settings, "nats_bridge.url").catch((error) => {
    throw new ConfigError(`the NATS bridge cannot start: ${errorMessage(error)}`);
  });
  if (isolated) return undefined;
  const { agent, tenant } = settings;
  const bus = inProcessClient(doors, { sub: agent, tenant, roles: ["agent"], agents: [] }, { rawPayloads: true });
  const line = (text: string): string =>
    `the bridge to ${server.name}: ${server.secrets.reduce((safe, secret) => safe.replaceAll(secret, "***"), text)}`;
  const log = { info: (text: string) => logger.info(line(text)), warn: (text: string) => logger.warn(line(text)) };
  return startBridge({ bus, settings, hubId, clock, log, connect: () => server.connect() });
}

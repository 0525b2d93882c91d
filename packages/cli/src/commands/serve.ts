import { createLogger, loadConfig, startHub } from "@agentbus/hub";
import { systemClock } from "@agentbus/protocol";

export async function serve(): Promise<void> {
  const config = loadConfig({ env: process.env });
  const hub = await startHub({ config, clock: systemClock, logger: createLogger(config.log_level) });
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => void hub.stop().then(() => process.exit(0)));
  process.on("SIGHUP", () => hub.engine.reloads.reloadAll());
  console.log(`AgentBus is listening at ${hub.url}`);
}

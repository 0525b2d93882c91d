import { type Config, loadConfig } from "@agentbus/hub";

/** The hub's settings. Each flag sets the key of its name, with `_` for `-`. */
export function configFor(flags: Readonly<Record<string, string | undefined>>): Config {
  const keyed = Object.entries(flags).map(([name, value]) => [name.replaceAll("-", "_"), value]);
  return loadConfig({ env: process.env, flags: Object.fromEntries(keyed) });
}

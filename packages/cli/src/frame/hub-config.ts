import { type Config, loadConfig } from "@agentbus/hub";
import { HOME_FLAG } from "./flags.ts";

/** The flags of a command that opens the hub's home itself. */
export const CONFIG_FLAGS = {
  ...HOME_FLAG,
  config: { value: "FILE", help: "The YAML settings (default: AGENT_BUS_CONFIG, else config.yaml in the home)" },
} as const;

/** The hub's settings. Each flag sets the key of its name, with `_` for `-`. */
export function configFor(flags: Readonly<Record<string, string | undefined>>): Config {
  const keyed = Object.entries(flags).map(([name, value]) => [name.replaceAll("-", "_"), value]);
  return loadConfig({ env: process.env, flags: Object.fromEntries(keyed) });
}

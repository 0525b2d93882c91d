import type { CommandTable } from "./frame/group.ts";

/** Every command, in the order of `--help`. Only the chosen one's file is loaded, and it exports `run`. */
// biome-ignore format: one line for each command
export const COMMANDS: CommandTable = {
  serve: ["Start a hub", () => import("./commands/serve.ts")],
  status: ["Describe the hub and what its backend guarantees", () => import("./commands/status.ts")],

  roster: ["List the agents", () => import("./commands/roster.ts")],
};

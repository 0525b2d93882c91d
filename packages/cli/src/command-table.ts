import type { CommandTable } from "./frame/group.ts";

/** Every command, in the order of `--help`. Only the chosen one's file is loaded, and it exports `run`. */
// biome-ignore format: one line for each command
export const COMMANDS: CommandTable = {
  serve: ["Start a hub", () => import("./commands/serve.ts")],
  stop: ["Stop the hub that runs on the home", () => import("./commands/stop.ts")],
  status: ["Describe the hub and what its backend guarantees", () => import("./commands/status.ts")],
  console: ["Open the web console, signed in", () => import("./commands/console.ts")],
  migrate: ["Move a stopped hub's messages to another backend", () => import("./commands/migrate.ts")],

  connect: ["Put Claude Code, Codex, Gemini CLI or another MCP host on the bus", () => import("./commands/connect.ts")],
  disconnect: ["Undo connect", () => import("./commands/disconnect.ts")],
  mcp: ["Serve the agent tools to an MCP host over stdio", () => import("./commands/mcp.ts")],
  hook: ["Answer an agent host's hook", () => import("./commands/hook.ts")],

  send: ["Send a message to an agent or a topic", () => import("./commands/send.ts")],
  receive: ["Print an agent's mail, and acknowledge it", () => import("./commands/receive.ts")],
  tail: ["Watch traffic live", () => import("./commands/tail.ts")],
  history: ["Search the last 24 hours of messages", () => import("./commands/history.ts")],
  subscribe: ["Have a topic's messages put in an agent's mailbox", () => import("./commands/subscribe.ts")],
  unsubscribe: ["End a subscription", () => import("./commands/unsubscribe.ts")],
  dispatch: ["Hand a task to a worker", () => import("./commands/dispatch.ts")],
  work: ["Make any program a worker", () => import("./commands/work.ts")],
  task: ["List, show, cancel and retry tasks", () => import("./commands/task.ts")],
  approve: ["Let a held task run", () => import("./commands/approve.ts")],
  deny: ["Refuse a held task", () => import("./commands/deny.ts")],
  token: ["Create, list and revoke tokens", () => import("./commands/token.ts")],
  dlq: ["List, show, redrive and discard dead letters", () => import("./commands/dlq.ts")],
  call: ["Run any action, with JSON in and out", () => import("./commands/call.ts")],
  roster: ["List the agents", () => import("./commands/roster.ts")],
  hub: ["Link this hub with others", () => import("./commands/hub.ts")],

  trace: ["Show where a message is, and who has not read it", () => import("./commands/trace.ts")],
  audit: ["List denials and operators' changes", () => import("./commands/audit.ts")],
  doctor: ["Check the hub, and say how to fix what is wrong", () => import("./commands/doctor.ts")],
  backup: ["Copy an embedded hub, running or not, into one file", () => import("./commands/backup.ts")],
  restore: ["Make a home from a backup", () => import("./commands/restore.ts")],
  bench: ["Put a load on a hub, and measure it", () => import("./commands/bench.ts")],
  plan: ["Estimate the hubs and disk that a load needs", () => import("./commands/plan.ts")],
};

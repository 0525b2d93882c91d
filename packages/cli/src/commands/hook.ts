// Hosts run this after every tool call, so it loads neither the frame nor the SDK unless a person has typed it.
import { runHook } from "@agentbus/hosts/hook";
import type { Run } from "../frame/group.ts";

async function explain(...[args, invocation]: Parameters<Run>): Promise<void> {
  const [{ command }, { HOME_FLAG }] = await Promise.all([import("../frame/command.ts"), import("../frame/flags.ts")]);
  return command({
    args: ["HOST"],
    about: "`agentbus connect` sets this up. It reads the host's event on standard input, and never fails the host.",
    flags: { wait: { help: "Wait for mail that wakes the agent, and then exit with 2" }, ...HOME_FLAG },
    examples: ["agentbus hook claude"],
    run: async () => {},
  })(["--help", ...args], invocation);
}

async function homeIn(args: readonly string[]): Promise<string> {
  const { isAbsolute, join } = process.getBuiltinModule("node:path");
  const given = args.includes("--home") ? args[args.indexOf("--home") + 1] : process.env.AGENT_BUS_HOME;
  if (!given) return join(process.getBuiltinModule("node:os").homedir(), ".agentbus");
  return isAbsolute(given) ? given : (await import("@agentbus/client")).homeFolder({ AGENT_BUS_HOME: given });
}

export const run: Run = async (args, invocation) => {
  if (args.length === 0 || args.includes("--help") || args.includes("-h")) return explain(args, invocation);
  process.exit(await runHook({ host: args[0] as string, home: await homeIn(args), wait: args.includes("--wait") }));
};

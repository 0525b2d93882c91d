import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { VERSION } from "@agentbus/protocol";
import { AGENTBUS, cleanEnvironment, HubProcess } from "../../test/support/hub-process.ts";
import { median } from "../median.ts";
import type { Contender, Figures, Row, Settings } from "../row.ts";
import { HOOK_ARGS, hookInput, startBridge } from "../systems/hooked-host.ts";

const BASELINE = "node";

/** What follows `agentbus` on the command line, and what it reads. */
type Invocation = (settings: Settings) => { args: string[]; input?: string; setUp?(home: string): Promise<void> };

/** The commands that are held to the target, by their contender's name. */
const COMMANDS: Record<string, Invocation> = {
  "agentbus-send": ({ payloadBytes }) =>
    // One argument cannot be much longer than this.
    payloadBytes < 100_000
      ? { args: ["send", "bob", "x".repeat(payloadBytes)] }
      : { args: ["send", "bob"], input: "x".repeat(payloadBytes) },
  "agentbus-hook": ({ payloadBytes }) => ({
    args: HOOK_ARGS,
    input: hookInput("PostToolUse", { tool_name: "Bash", tool_response: "x".repeat(payloadBytes) }),
    setUp: startBridge,
  }),
};

/** Starts Node with `args` again and again, and gives the median time from start to exit. */
function timeProcess(seconds: number, args: string[], more: Record<string, string> = {}, input?: string): Figures {
  // Extra certificates more than double Node's own start, which would flatter every ratio.
  const { NODE_EXTRA_CA_CERTS: _, ...env } = cleanEnvironment(more);
  const times: number[] = [];
  const end = performance.now() + seconds * 1000;
  do {
    const start = performance.now();
    const { status, stderr } = spawnSync(process.execPath, args, { env, input });
    if (status !== 0) throw new Error(`the command exited with ${status}: ${stderr}`);
    times.push(performance.now() - start);
  } while (performance.now() < end);
  return { time: median(times) };
}

const bareNode: Contender = {
  name: BASELINE,
  needs: [],
  prepare: async () => ({
    version: process.versions.node,
    run: async (seconds) => timeProcess(seconds, ["-e", "0"]),
    stop: async () => {},
  }),
};

function againstLocalHub([name, invocation]: [string, Invocation]): Contender {
  return {
    name,
    needs: [],
    async prepare(settings) {
      const home = mkdtempSync(join(tmpdir(), "agentbus-bench-"));
      const hub = await HubProcess.start({ home });
      const { args, input, setUp } = invocation(settings);
      await setUp?.(home);
      return {
        version: VERSION,
        run: async (seconds) => timeProcess(seconds, [AGENTBUS, ...args], { AGENT_BUS_HOME: home }, input),
        async stop() {
          await hub.kill();
          rmSync(home, { recursive: true });
        },
      };
    },
  };
}

export const command: Row = {
  name: "command",
  shape: "one command from start to exit, finding its hub through the home, beside `node -e 0`",
  metrics: { time: { unit: "ms", better: "lower" } },
  contenders: [...Object.entries(COMMANDS).map(againstLocalHub), bareNode],
  targets: Object.keys(COMMANDS).map((subject) => ({
    subject,
    metric: "time",
    against: [BASELINE],
    floor: 3,
    goal: 1.5,
  })),
};

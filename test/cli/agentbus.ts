import { type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";
import { AGENTBUS, cleanEnvironment } from "../support/hub-process.ts";
import { startTestHub, type TestHubOptions } from "../support/test-hub.ts";

export interface RunOptions {
  input?: string | Uint8Array;
  env?: Record<string, string>;
  stdio?: StdioOptions;
}

/** Starts Node as its own process, which is killed if it outlives the test. */
export function startNode(args: string[], { input, env, stdio }: RunOptions = {}) {
  const child = spawn(process.execPath, args, { env: cleanEnvironment(env), stdio });
  const text = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name]?.setEncoding("utf8").on("data", (chunk) => (text[name] += chunk));
  }
  child.stdin?.on("error", () => {}).end(input);
  const ended = once(child, "close").then(([code]) => ({ code: code as number | null, ...text }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  return {
    child,
    ended,
    /** Resolves with all of that output once it holds `wanted`. */
    async said(name: "stdout" | "stderr", wanted: string) {
      while (!text[name].includes(wanted)) {
        const result = await Promise.race([once(child[name] as NodeJS.ReadableStream, "data"), ended]);
        if ("code" in result && !text[name].includes(wanted))
          throw new Error(`no "${wanted}" in ${JSON.stringify(result)}`);
      }
      return text[name];
    },
  };
}

/** The command on one home. Arguments are a list, or words separated by spaces. */
export function commandOn(home: string) {
  const start = (args: string | string[], options: RunOptions = {}) =>
    startNode([AGENTBUS, ...(typeof args === "string" ? args.split(" ") : args)], {
      ...options,
      env: { AGENT_BUS_HOME: home, AGENT_BUS_PORT: "0", ...options.env },
    });
  return { start, agentbus: (args: string | string[], options?: RunOptions) => start(args, options).ended };
}

export async function hubAndCommand(options: TestHubOptions = {}) {
  const hub = await startTestHub({ realTime: true, ...options });
  return { hub, ...commandOn(hub.home) };
}

export const jsonLines = (text: string) => text.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
export const payloadsIn = ({ stdout }: { stdout: string }) => jsonLines(stdout).map(({ payload }) => payload);

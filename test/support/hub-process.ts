import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { freePort } from "./free-port.ts";

export const AGENTBUS = fileURLToPath(new URL("../../entry/agentbus.js", import.meta.url));

/** The environment without the settings of a hub that the developer may be running. */
export function cleanEnvironment(more: Record<string, string> = {}) {
  const kept = Object.entries(process.env).filter(([name]) => !/^(AGENT_BUS_|KAFKA_BOOTSTRAP)/.test(name));
  return { ...(Object.fromEntries(kept) as Record<string, string>), ...more };
}

export interface HubProcessOptions {
  home: string;
  env?: Record<string, string>;
  /** A command to run the hub under, such as a tracer. */
  wrapper?: string[];
  nodeArgs?: string[];
}

/** `agentbus serve` as its own process, on a free port that it keeps across restarts. */
export class HubProcess {
  /** What it has written to standard error, across restarts. */
  log = "";
  #child: ChildProcess | undefined;

  private constructor(
    private readonly options: HubProcessOptions,
    readonly port: number,
  ) {}

  static async start(options: HubProcessOptions) {
    const hub = new HubProcess(options, Number(options.env?.AGENT_BUS_PORT ?? (await freePort())));
    await hub.restart();
    return hub;
  }

  get url() {
    return `http://127.0.0.1:${this.port}`;
  }

  get home() {
    return this.options.home;
  }

  get pid() {
    return this.#child?.pid as number;
  }

  get ownerToken() {
    return readFileSync(join(this.options.home, "owner.token"), "utf8").trim();
  }

  /** Starts it, after a kill if it is running. Rejects with its log if it exits instead of getting ready. */
  async restart() {
    await this.kill();
    const { home, env, wrapper = [], nodeArgs = [] } = this.options;
    const [command = "", ...args] = [...wrapper, process.execPath, ...nodeArgs, AGENTBUS, "serve"];
    const settings = { AGENT_BUS_HOME: home, AGENT_BUS_PORT: String(this.port), ...env };
    const child = spawn(command, args, { env: cleanEnvironment(settings), stdio: ["ignore", "ignore", "pipe"] });
    const killWithParent = () => child.kill("SIGKILL");
    process.once("exit", killWithParent);
    child.once("exit", () => process.off("exit", killWithParent));
    this.#child = child;
    await new Promise<void>((resolve, reject) => {
      createInterface(child.stderr).on("line", (line) => {
        this.log = `${this.log.slice(-1_000_000)}${line}\n`;
        if (line.includes('"the hub is ready"')) resolve();
      });
      child
        .once("error", reject)
        .once("close", (code) => reject(new Error(`the hub exited with ${code}:\n${this.log}`)));
    });
  }

  /** Sends a signal, and gives the exit code once it has gone. */
  async kill(signal: NodeJS.Signals = "SIGKILL") {
    const child = this.#child;
    if (!child || child.exitCode !== null || child.signalCode !== null) return child?.exitCode;
    child.kill(signal);
    await once(child, "close");
    return child.exitCode;
  }
}

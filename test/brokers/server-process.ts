import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";

const READY_TIMEOUT_MS = 110_000;
const KEPT_OUTPUT_CHARACTERS = 64 * 1024;

// Standard input is a pipe from this process, which the kernel closes however this process ends.
// The watcher then kills its own process group: the server and whatever the server started.
const TIED_TO_PARENT = `
exec 3<&0
(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
ulimit -n "$(ulimit -Hn)" 2>/dev/null
exec "$@" </dev/null 3<&-`;

export interface Command {
  program: string;
  args: string[];
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

/** A program that cannot outlive this process, and that may open as many files as the system allows. */
export class ServerProcess {
  private readonly child: ChildProcess;
  private readonly closed: Promise<unknown>;
  /** The end of what it has printed. */
  output = "";

  private constructor({ program, args, env, cwd }: Command) {
    this.child = spawn("sh", ["-c", TIED_TO_PARENT, "sh", program, ...args], {
      detached: true,
      cwd,
      env: { ...process.env, ...env },
    });
    this.closed = once(this.child, "close");
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text: string) => {
        this.output = (this.output + text).slice(-KEPT_OUTPUT_CHARACTERS);
        this.child.emit("output");
      });
    }
  }

  /** Resolves once the program has printed `ready`. */
  static async start(command: Command, ready: RegExp): Promise<ServerProcess> {
    const server = new ServerProcess(command);
    let timer: NodeJS.Timeout | undefined;
    const problem = await new Promise<string | undefined>((resolve) => {
      server.child.on("output", () => ready.test(server.output) && resolve(undefined));
      server.child.on("close", (code, signal) => resolve(`ended (${signal ?? code}) before it was ready`));
      timer = setTimeout(resolve, READY_TIMEOUT_MS, `was not ready after ${READY_TIMEOUT_MS / 1000} s`);
    });
    clearTimeout(timer);
    server.child.removeAllListeners("output");
    if (!problem) return server;
    await server.kill();
    throw new Error(`${basename(command.program)} ${problem}:\n${server.output.slice(-4000)}`);
  }

  get pid(): number {
    return this.child.pid as number;
  }

  /** SIGKILL. Resolves once its ports and files are free. */
  async kill(): Promise<void> {
    if (this.child.exitCode === null && this.child.signalCode === null) process.kill(-this.pid, "SIGKILL");
    await this.closed;
  }
}

export interface TemporaryFolder {
  path: string;
  remove(): Promise<void>;
}

/** A folder that is deleted when this process ends, however it ends. */
export async function temporaryFolder(name: string): Promise<TemporaryFolder> {
  const path = await mkdtemp(join(tmpdir(), `agentbus-${name}-`));
  // The pause lets servers that write there die first.
  const janitor = spawn("sh", ["-c", 'read -r _ || { sleep 1; rm -rf "$0"; }', path], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  janitor.unref();
  (janitor.stdin as Socket).on("error", () => {}).unref();
  return {
    path,
    async remove() {
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
      janitor.stdin.end("\n");
    },
  };
}

import { closeSync, fstatSync, mkdirSync, openSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BusError, HOME_FILES, SECOND } from "@agentbus/protocol";
import { type Environment, findLocalHub, type LocalHub } from "./local-hub.ts";

export interface HubStarter {
  home: string;
  /** The program and arguments that run `agentbus serve`. */
  serve: readonly string[];
  env: Environment;
}

const START_MS = 45 * SECOND;
const LOOK_AGAIN_MS = 40;

export function isRunning(pid: number): boolean {
  try {
    // In a container there may be nobody to collect a dead process, which then takes signals for ever.
    if (process.platform === "linux") return !/\) Z [^)]*$/.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
    return pid > 0 && process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Spares the machine ten starts at once. It need not be exact: the hub's own lock on the home admits just one. */
function takeTurn(marker: string): boolean {
  try {
    writeFileSync(marker, String(process.pid), { flag: "wx" });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  try {
    const pid = readFileSync(marker, "utf8");
    if ((pid && !isRunning(Number(pid))) || Date.now() - statSync(marker).mtimeMs > START_MS / 2) rmSync(marker);
  } catch {
    // Its holder has just finished.
  }
  return false;
}

/** Starts a hub that outlives this process. The result tells what it logged, once it has exited. */
function launch({ home, serve: [program = "", ...args], env }: HubStarter): () => string | undefined {
  const path = join(home, HOME_FILES.log);
  const log = openSync(path, "a", 0o600);
  const start = fstatSync(log).size;
  // Whichever client happens to come first must not decide where everybody's mail is kept.
  const inherited = Object.entries(env).filter(([name]) => !/^(AGENT_BUS_|KAFKA_BOOTSTRAP_SERVERS$)/.test(name));
  const child = process.getBuiltinModule("node:child_process").spawn(program, args, {
    cwd: home,
    env: { ...Object.fromEntries(inherited), AGENT_BUS_HOME: home },
    detached: true,
    windowsHide: true,
    stdio: ["ignore", log, log],
  });
  closeSync(log);
  let lastWords: string | undefined;
  child.once("error", (error) => {
    lastWords = error.message;
  });
  child.once("exit", () => {
    lastWords = "";
  });
  child.unref();
  return () => (lastWords === "" ? readFileSync(path).subarray(start).toString().trim().slice(-600) : lastWords);
}

/** The hub that runs on the home, which is started if there is none. */
export async function ensureLocalHub(starter: HubStarter): Promise<LocalHub> {
  const { home } = starter;
  const marker = join(home, "hub.starting");
  const deadline = performance.now() + START_MS;
  let lastWords: (() => string | undefined) | undefined;
  let isStarter = false;
  mkdirSync(home, { recursive: true, mode: 0o700 });
  try {
    while (performance.now() < deadline) {
      const hub = await findLocalHub(home);
      if (hub) return hub;
      const words = lastWords?.();
      // The hub that has the home may be on its way up or down, so it takes another look and perhaps another start.
      if (words?.includes("another hub is running")) lastWords = undefined;
      else if (words !== undefined) throw new HubNotStarted(home, words);
      else if (!lastWords && (isStarter || takeTurn(marker))) [isStarter, lastWords] = [true, launch(starter)];
      await new Promise((resolve) => setTimeout(resolve, LOOK_AGAIN_MS));
    }
    throw new HubNotStarted(home, `it did not answer in ${START_MS / SECOND} s`);
  } finally {
    if (isStarter) rmSync(marker, { force: true });
  }
}

/** Not `unavailable`, which a client would retry: each try would start the same broken hub again. */
class HubNotStarted extends BusError {
  constructor(home: string, why: string) {
    super("internal", `the hub on ${home} did not start (its log is ${join(home, HOME_FILES.log)}): ${why}`);
  }
}

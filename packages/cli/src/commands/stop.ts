import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findLocalHub } from "@agentbus/client";
import { SECOND } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { homeOf } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { duration, HOME_FLAG, JSON_FLAG } from "../frame/flags.ts";
import { safeText, show } from "../frame/output.ts";

const POLL_MS = 20;

/**
 * Whether this process is the home's hub. Linux can tell, which matters when the hub is in a container, where its id
 * means another process. Elsewhere it is enough that the process exists.
 */
function holdsHome(pid: number, home: string): boolean {
  try {
    if (!existsSync("/proc/self/fd")) return process.kill(pid, 0);
    const lock = statSync(join(home, "hub.lock"));
    return readdirSync(`/proc/${pid}/fd`).some((fd) => {
      const open = statSync(`/proc/${pid}/fd/${fd}`, { throwIfNoEntry: false });
      return open?.ino === lock.ino && open.dev === lock.dev;
    });
  } catch {
    return false;
  }
}

function isServing(pid: number): boolean {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0").includes("serve");
  } catch {
    return false;
  }
}

/** The process of the home's hub. On Linux it is found even if it is hung, or has not finished starting. */
async function findHub(home: string): Promise<number | undefined> {
  const pids = process.platform === "linux" ? readdirSync("/proc").map(Number).filter(Boolean) : [];
  return pids.find((pid) => isServing(pid) && holdsHome(pid, home)) ?? (await findLocalHub(home))?.pid;
}

/** Silence does not show that no hub runs. Only the lock does. */
async function requireFree(home: string): Promise<void> {
  if (!existsSync(join(home, "hub.lock"))) return;
  const { HomeInUse, lockHome } = await import("@agentbus/storage");
  try {
    lockHome(home)();
  } catch (error) {
    if (!(error instanceof HomeInUse)) throw error;
    throw new CommandError(
      `${home} is held by a hub that does not answer, or by a command such as migrate: wait, or end the process that has hub.lock open`,
      "conflict",
    );
  }
}

async function stop(pid: number, home: string, timeoutMs: number): Promise<void> {
  if (!holdsHome(pid, home)) {
    throw new CommandError(`the hub on ${home} runs as another user or in a container: stop it there`, "denied");
  }
  process.kill(pid, "SIGTERM");
  const deadline = performance.now() + timeoutMs;
  while (holdsHome(pid, home)) {
    if (performance.now() > deadline) {
      throw new CommandError(`the hub has not stopped in ${timeoutMs} ms: \`kill -9 ${pid}\` forces it`, "timedOut");
    }
    await sleep(POLL_MS);
  }
}

export const run = command({
  about: "Returns once the hub has committed and let go of its home. It is no error if none is running.",
  flags: {
    timeout: { value: "TIME", type: duration, help: "How long to wait for that (default: 30s)" },
    ...JSON_FLAG,
    ...HOME_FLAG,
  },
  examples: ["agentbus stop", "agentbus stop --home ./hub"],
  async run(flags) {
    const home = homeOf(flags);
    const pid = await findHub(home);
    await (pid ? stop(pid, home, flags.timeout ?? 30 * SECOND) : requireFree(home));
    await show(flags, { ok: true, stopped: pid !== undefined }, () => {
      return safeText(pid ? `Stopped the hub on ${home}.` : `No hub runs on ${home}.`);
    });
  },
});

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, it, onTestFinished } from "vitest";
import { describeWith } from "../brokers/describe-with.ts";
import { isInstalled, programPath } from "../brokers/index.ts";
import { tempFolder } from "../support/temp-folder.ts";

const strace = () => programPath("strace", "bin/strace");
const UNSHARE = ["--user", "--map-root-user", "--mount"];

/** `describe` for tests that the system must allow. If it does not they are named and skipped, or fail under CI=true. */
function describeIf(allowed: boolean, need: string, title: string, body: () => void) {
  if (allowed || process.env.CI === "true") return void describe(title, body);
  process.stderr.write(`Skipped "${title}": it needs ${need}\n`);
  it.skip(`${title}: it needs ${need}`);
}

export function describeOnLinux(title: string, body: () => void) {
  describeIf(process.platform === "linux", "Linux", title, body);
}

export function describeWithMounts(title: string, body: () => void) {
  const allowed = spawnSync("unshare", [...UNSHARE, "mount", "-t", "tmpfs", "disk", "/mnt"]).status === 0;
  describeIf(allowed, "Linux with unshare and user namespaces", title, body);
}

export function describeWithTracer(title: string, body: () => void) {
  if (process.platform !== "linux") return describeOnLinux(title, body);
  if (!isInstalled("strace")) return describeWith("strace", title, body);
  describeIf(canTrace(), "root, or kernel.yama.ptrace_scope=0", title, body);
}

export const canTrace = () =>
  process.platform === "linux" && isInstalled("strace") && (process.getuid?.() === 0 || ptraceScope() === "0");

const ptraceScope = () => spawnSync("sysctl", ["-n", "kernel.yama.ptrace_scope"]).stdout?.toString().trim() || "0";

/** Attaches strace to every thread of a process. `stop` detaches it, and gives the lines that it wrote. */
export async function trace(pid: number, args: string[]) {
  const file = join(tempFolder(), "trace");
  const tracer = spawn(strace(), ["-f", "-o", file, ...args, "-p", String(pid)], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  const closed = once(tracer, "close");
  onTestFinished(() => void tracer.kill("SIGKILL"));
  const [greeting] = await once(createInterface(tracer.stderr), "line");
  if (!greeting.includes("attached")) throw new Error(greeting);
  return {
    async stop() {
      tracer.kill("SIGINT");
      await closed;
      return readFileSync(file, "utf8").split("\n");
    },
  };
}

/** A small file system of its own, which only the test and its hub use. It lives in a mount namespace that ends with the test. */
export async function smallDisk(mib: number) {
  const mountPoint = tempFolder();
  const script = `mount -t tmpfs -o size=${mib}m disk "$0" && echo mounted && exec cat`;
  const holder = spawn("unshare", [...UNSHARE, "sh", "-c", script, mountPoint], { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void holder.kill("SIGKILL"));
  await once(holder.stdout, "data");
  const path = `/proc/${holder.pid}/root${mountPoint}`;
  const ballast = join(path, "ballast");
  const enter = ["--target", String(holder.pid), "--user", "--mount", "--preserve-credentials"];
  return {
    /** Where this process sees it. */
    path,
    /** The options of a hub whose home is on it. */
    hub: { home: path, env: { AGENT_BUS_HOME: mountPoint }, wrapper: ["nsenter", ...enter] },
    /** Takes all the room but `leftBytes`. */
    fill(leftBytes = 0) {
      const { bavail, bsize } = statfsSync(path);
      try {
        writeFileSync(ballast, Buffer.alloc(bavail * bsize - leftBytes), { flag: "a" });
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "ENOSPC") throw error;
      }
    },
    free: () => rmSync(ballast),
  };
}

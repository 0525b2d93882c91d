// Hooks load this file after every tool call, so it imports nothing.
const { readFileSync } = process.getBuiltinModule("node:fs");
const { basename, join } = process.getBuiltinModule("node:path");

export interface HostProcess {
  readonly pid: number;
  /** Tells it from an earlier process with the same pid. */
  readonly started: string;
}

/** What a host puts between itself and a command that it runs. */
const GO_BETWEEN = /^-?(sh|bash|dash|zsh|ksh|fish|csh|tcsh|nu|pwsh|env|npx|npm( .*)?|volta-shim)$/;

/** Hooks reach the bridge through a Unix socket, and find it by their common ancestor. */
export const HOOKS_WORK = process.platform !== "win32";

function inspect(pid: number): { name: string; parent: number; started: string } {
  if (process.platform === "linux") {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const name = stat.slice(stat.indexOf("(") + 1, stat.lastIndexOf(")"));
    return { name, parent: Number(fields[1]), started: fields[19] ?? "" };
  }
  const { execFileSync } = process.getBuiltinModule("node:child_process");
  const columns = ["-o", "ppid=", "-o", "lstart=", "-o", "comm=", "-p", String(pid)];
  const line = execFileSync("/bin/ps", columns, { encoding: "utf8", env: { LC_ALL: "C", TZ: "UTC" } });
  const [parent, ...words] = line.trim().split(/\s+/);
  return { name: basename(words.slice(5).join(" ")), parent: Number(parent), started: words.slice(0, 5).join(" ") };
}

/** The agent host that runs this process. It is all that a host's bridge and its hooks are sure to have in common. */
export function hostProcess(): HostProcess {
  if (!HOOKS_WORK) return { pid: process.ppid, started: "" };
  for (let pid = process.ppid; ; ) {
    const { name, parent, started } = inspect(pid);
    if (!GO_BETWEEN.test(name) || parent <= 1) return { pid, started };
    pid = parent;
  }
}

/** Where the bridges of one host process listen, or with no `pid` the folder of all such folders. */
export function runFolder(home: string, pid?: number): string {
  return join(home, "hosts", "run", String(pid ?? ""));
}

import { readFileSync } from "node:fs";

/** Linux reports CPU time in hundredths of a second. */
const TICKS_PER_SECOND = 100;

/** A process's resident memory in MB, and the CPU seconds that it has used. Needs Linux's /proc. */
export function usageOf(pid: number): { memory: number; cpuSeconds: number } {
  const kibibytes = /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ").slice(11) ?? [];
  return { memory: (Number(kibibytes) * 1024) / 1e6, cpuSeconds: (Number(user) + Number(system)) / TICKS_PER_SECOND };
}

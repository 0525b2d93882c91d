import { arch, availableParallelism, cpus, release, totalmem, type } from "node:os";
import type { Result } from "./measure.ts";
import type { Row, Settings } from "./row.ts";
import type { Verdict } from "./verdict.ts";

const format = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 }).format;

export function describeMachine(): string {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  const system = `${type()} ${release()} ${arch()}`;
  return `${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory}, ${system}, Node ${process.versions.node}`;
}

export function describeSettings({ payloadBytes, seconds, runs }: Settings): string {
  return `${payloadBytes}-byte payloads; median (and range) of ${runs} × ${seconds} s, after a warm-up`;
}

export function resultLine(row: Row, result: Result): string {
  const name = result.name.padEnd(Math.max(...row.contenders.map((contender) => contender.name.length)));
  if ("error" in result) return `  ${name}  FAILED: ${result.error}`;
  const figures = Object.entries(result.medians).map(([metric, figure]) => {
    const runs = result.runs.map((run) => run[metric] ?? Number.NaN);
    const range = `${format(Math.min(...runs))} to ${format(Math.max(...runs))}`;
    return `${format(figure).padStart(9)} ${row.metrics[metric]?.unit ?? metric} (${range})`;
  });
  return `  ${name}${figures.join(" ")}`;
}

export function verdictLine(row: Row, verdict: Verdict): string {
  const { subject, metric, best, score, floor, floorAgainst, goal, reached, unmeasured } = verdict;
  const unit = best ? "×" : ` ${row.metrics[metric]?.unit}`;
  const standing = best ? `${format(score)}× the ${metric} of ${best}` : `${metric} ${format(score)}${unit}`;
  const outcome = reached === "below floor" ? "BELOW THE FLOOR" : `meets the ${reached}`;
  const caveat = unmeasured.length > 0 ? `, without ${unmeasured.join(" or ")}` : "";
  return `  ${subject}: ${standing} (floor ${floor}${unit}${floorAgainst ? ` ${floorAgainst}` : ""}, goal ${goal}${unit}): ${outcome}${caveat}`;
}

export function versionLines(results: Result[]): string[] {
  return [...new Set(results.flatMap((result) => ("version" in result ? `  ${result.name}: ${result.version}` : [])))];
}

import { fork } from "node:child_process";
import { once } from "node:events";
import { isInstalled, notInstalledMessage } from "../test/brokers/programs.ts";
import { median } from "./median.ts";
import type { Contender, Figures, Row, Settings } from "./row.ts";

export interface Job {
  row: string;
  contender: string;
  settings: Settings;
}

export interface Measurement {
  version: string;
  runs: Figures[];
}

export type Result = { name: string } & ((Measurement & { medians: Figures }) | { error: string });

/** Runs one contender through one row, in a fresh process and on a fresh server. */
export async function measure(row: Row, { name, needs }: Contender, settings: Settings): Promise<Result> {
  const missing = needs.find((program) => !isInstalled(program));
  if (missing) return { name, error: notInstalledMessage(missing) };

  const job: Job = { row: row.name, contender: name, settings };
  // Its output goes to standard error, which keeps standard output for the report.
  const load = fork(new URL("load.ts", import.meta.url), [JSON.stringify(job)], {
    execArgv: ["--import", "tsx"],
    stdio: ["ignore", 2, 2, "ipc"],
  });
  let measurement: Measurement | undefined;
  load.on("message", (message) => {
    measurement = message as Measurement;
  });
  const [code, signal] = await once(load, "close");
  if (!measurement) return { name, error: `its process ended (${signal ?? code}) without a result` };

  const { runs } = measurement;
  const medianOf = (metric: string): number => median(runs.map((run) => run[metric] ?? Number.NaN));
  const medians = Object.fromEntries(Object.keys(runs[0] ?? {}).map((metric) => [metric, medianOf(metric)]));
  return { name, ...measurement, medians };
}

// The process in which one contender runs one row, so that none inherits another's heap or compiled code.

import type { Job, Measurement } from "./measure.ts";
import type { Figures } from "./row.ts";
import { ROWS } from "./rows/index.ts";

// Servers end with this process, and this process ends with the benchmark.
process.on("disconnect", () => process.exit());

const job: Job = JSON.parse(process.argv[2] as string);
const contender = ROWS.find(({ name }) => name === job.row)?.contenders.find(({ name }) => name === job.contender);
if (!contender) throw new Error(`${job.row} has no contender named ${job.contender}.`);

const trial = await contender.prepare(job.settings);
await trial.run(job.settings.seconds);
const runs: Figures[] = [];
while (runs.length < job.settings.runs) runs.push(await trial.run(job.settings.seconds));
await trial.stop();
process.send?.({ version: trial.version, runs } satisfies Measurement, () => process.exit());

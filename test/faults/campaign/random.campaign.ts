import { appendFileSync } from "node:fs";
import { inject, test } from "vitest";
import { runRounds } from "./rounds.ts";
import { TARGETS } from "./targets.ts";

declare module "vitest" {
  interface ProvidedContext {
    campaign: { targets: string[]; faults: number; seconds?: number; resultsFile: string };
  }
}

const { targets, faults, seconds = Infinity, resultsFile } = inject("campaign");

test.each(targets)("%s keeps its promises under random faults", { timeout: 0 }, async (name) => {
  const start = TARGETS[name];
  if (!start) throw new Error(`there is no target ${name}: choose from ${Object.keys(TARGETS).join(", ")}`);
  const until = performance.now() + seconds * 1000;
  const onRound = (totals: object) => process.stderr.write(`${name}: checked ${JSON.stringify(totals)}\n`);
  const result = await runRounds(await start(), { faults, until, onRound });
  appendFileSync(resultsFile, `${JSON.stringify({ target: name, ...result })}\n`);
});

// `npm run bench -- --help`. Exits with 1 if a contender could not be measured; a missed target is only reported.
import { measure, type Result } from "./measure.ts";
import { parseOptions } from "./options.ts";
import { describeMachine, describeSettings, resultLine, verdictLine, versionLines } from "./report.ts";
import { ROWS } from "./rows/index.ts";
import { judge } from "./verdict.ts";

const { rows, settings, json } = parseOptions(ROWS);
const print = json ? console.error : console.log;
const machine = describeMachine();
print(`${machine}\n${describeSettings(settings)}`);

const reports = [];
for (const row of rows) {
  print(`\n${row.name}: ${row.shape}`);
  const results: Result[] = [];
  for (const contender of row.contenders) {
    const result = await measure(row, contender, settings);
    if ("error" in result) process.exitCode = 1;
    print(resultLine(row, result));
    results.push(result);
  }
  const verdicts = judge(row, results);
  for (const verdict of verdicts) print(verdictLine(row, verdict));
  reports.push({ name: row.name, shape: row.shape, metrics: row.metrics, results, verdicts });
}

print(["\nversions", ...versionLines(reports.flatMap((report) => report.results))].join("\n"));
if (json) console.log(JSON.stringify({ machine, settings, rows: reports }, null, 2));

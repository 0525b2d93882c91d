// `npm run faults`: the scripted fault tests, and then random faults on every target. docs/guarantees.md has the options.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { startVitest } from "vitest/node";
import { BROKER_NAMES } from "../../brokers/index.ts";
import { SEED } from "../seed.ts";

const ALL = ["embedded", ...BROKER_NAMES, ...BROKER_NAMES.map((name) => `replicas-${name}`), "mesh", "mesh-brokers"];

/** The tests of what needs a script: power loss, wipes, clocks, floods, damaged records, long outages and keys. */
function scriptedFor(target: string) {
  if (target === "embedded") {
    return [
      "test/faults/*.{test,slow}.ts",
      "test/behaviour/embedded.test.ts",
      "test/tasks/{kills,failed-commits}.test.ts",
      "packages/hub/test/{auth,issuer,bad-input}.test.ts",
    ];
  }
  if (target.startsWith("mesh")) return ["test/federation/{faults,topologies,trust,messages,backends,homes}.test.ts"];
  const onBrokers = "test/faults/campaign/scripted.campaign.ts";
  if (target.startsWith("replicas")) return [onBrokers, "test/replicas/*.{test,slow}.ts"];
  return [onBrokers, `test/behaviour/${target}.test.ts`, `packages/storage/test/backends/${target}*.{test,slow}.ts`];
}

const text = { type: "string" } as const;
const { values } = parseArgs({
  options: { seed: text, targets: text, faults: text, seconds: text, named: text, "random-only": { type: "boolean" } },
});

function wholeNumber(option: "seed" | "faults" | "seconds") {
  const given = values[option];
  if (given !== undefined && !/^\d+$/.test(given)) throw new Error(`--${option} ${given}: give a whole number`);
  return given === undefined ? undefined : Number(given);
}

const seed = wholeNumber("seed") ?? SEED;
const targets = values.targets?.split(",") ?? ALL;
const unknown = targets.find((target) => !ALL.includes(target));
if (unknown !== undefined) throw new Error(`--targets ${unknown}: choose from ${ALL.join(", ")}`);
const folder = mkdtempSync(join(tmpdir(), "agentbus-faults-"));
const resultsFile = join(folder, "results");
writeFileSync(resultsFile, "");
console.log(`Seed ${seed}. To make the same choices again: npm run faults -- --seed ${seed}`);

const vitest = await startVitest("test", [], {
  include: [...(values["random-only"] ? [] : targets.flatMap(scriptedFor)), "test/faults/campaign/random.campaign.ts"],
  watch: false,
  // Node loads the built packages far faster than Vite does.
  server: { deps: { external: [/\/packages\/[^/]+\/dist\//] } },
  fileParallelism: false,
  reporters: ["verbose"],
  hideSkippedTests: true,
  testNamePattern: values.named,
  testTimeout: 300_000,
  hookTimeout: 300_000,
  env: { FAULT_SEED: String(seed) },
  provide: {
    campaign: { targets, faults: wholeNumber("faults") ?? 100, seconds: wholeNumber("seconds"), resultsFile },
  },
});
const tests = vitest.state.getTestModules().flatMap(({ children }) => [...children.allTests()]);
const count = (state: string) => tests.filter((test) => test.result().state === state).length;
await vitest.close();

const lines = readFileSync(resultsFile, "utf8").split("\n").slice(0, -1);
rmSync(folder, { recursive: true });
const results = lines.map((line) => JSON.parse(line));
const sum = (key: string) => results.reduce((total, result) => total + result[key], 0);
console.log(lines.join("\n"));
console.log(
  `Random faults: ${results.length} of ${targets.length} targets passed, with ${sum("faults")} faults, ${sum("accepted")} accepted messages and ${sum("copies")} allowed copies`,
);
console.log(
  `Seed ${seed} ${process.exitCode ? "FAILED" : "passed"}: ${count("passed")} tests passed, ${count("failed")} failed and ${count("skipped")} were skipped`,
);

// `npm run soak [-- --minutes 20]`: one hub under steady churn, whose memory, handles and disk must level off.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { stringify } from "yaml";
import { usedBy } from "../../support/folder-size.ts";
import { HubProcess } from "../../support/hub-process.ts";
import { judge, type Sample } from "./level.ts";
import { visit } from "./visit.ts";

const VISIT_EVERY_MS = 200;
const SAMPLE_EVERY_MS = 10_000;
const retention = { presence: "10s", journal: "30s", unread: "30s", dead_letters: "30s", agents: "30s", tasks: "30s" };

const { values } = parseArgs({ options: { minutes: { type: "string", default: "20" } } });
const minutes = Number(values.minutes);
if (!(minutes >= 10))
  throw new Error(`--minutes ${values.minutes}: give 10 or more, since the hub tidies once a minute`);

const home = mkdtempSync(join(tmpdir(), "agentbus-soak-"));
writeFileSync(join(home, "config.yaml"), stringify({ retention }));
const nodeArgs = ["--expose-gc", "--import", new URL("probe.js", import.meta.url).href];
const hub = await HubProcess.start({ home, nodeArgs });
const totals = { visits: 0, calls: 0, keys: 0 };
const samples: Sample[] = [];
const homeSizes: number[] = [];
const start = performance.now();

async function sample(): Promise<Sample> {
  hub.log = "";
  process.kill(hub.pid, "SIGUSR2");
  while (!hub.log.includes("probe {")) await sleep(20);
  const held = JSON.parse(/^probe (.*)$/m.exec(hub.log)?.[1] as string);
  const sizes = homeSizes.splice(0);
  const disk = { disk: Math.min(...sizes), diskPeak: Math.max(...sizes) };
  return { seconds: Math.round((performance.now() - start) / 1000), ...totals, ...held, ...disk };
}

try {
  for (let elapsed = 0; elapsed < minutes * 60_000; elapsed = performance.now() - start) {
    await Promise.all([visit({ url: hub.url, token: hub.ownerToken }, ++totals.visits, totals), sleep(VISIT_EVERY_MS)]);
    homeSizes.push(usedBy(home));
    if (elapsed < samples.length * SAMPLE_EVERY_MS) continue;
    samples.push(await sample());
    console.log(JSON.stringify(samples.at(-1)));
  }
  const verdicts = judge(samples);
  console.table(verdicts);
  if (verdicts.some(({ level }) => !level)) throw new Error(`the hub did not level off; its home is kept in ${home}`);
} finally {
  await hub.kill("SIGTERM");
}
rmSync(home, { recursive: true });

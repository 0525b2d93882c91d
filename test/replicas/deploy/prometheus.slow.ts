import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { useRedis } from "../../../packages/storage/test/backends/redis-subject.ts";
import { eventually } from "../../behaviour/steps.ts";
import { describeWith } from "../../brokers/describe-with.ts";
import { programPath, ServerProcess } from "../../brokers/index.ts";
import { freePort } from "../../support/free-port.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { siteEnv, startTestSite } from "../test-site.ts";
import { ROOT } from "./run.ts";

describeWith(["prometheus", "redis", "nginx"], "the site's Prometheus", () => {
  const { broker: redis } = useRedis();

  test("it scrapes the replicas through nginx, with a metrics token", async () => {
    const site = await startTestSite(siteEnv(redis(), redis()));
    const folder = tempFolder();
    const [file, tokenFile] = [join(folder, "prometheus.yaml"), join(folder, "token")];
    cpSync(join(ROOT, "deploy/prometheus"), folder, { recursive: true });
    writeFileSync(tokenFile, `${await site.token("prometheus", { roles: ["metrics"] })}\n`);
    const config = readFileSync(file, "utf8")
      .replace("load-balancer:7600", new URL(site.url).host)
      .replace("/run/secrets/metrics-token", tokenFile)
      .replaceAll("15s", "1s");
    writeFileSync(file, config);
    const address = `127.0.0.1:${await freePort()}`;
    const args = [`--config.file=${file}`, `--storage.tsdb.path=${folder}/data`, `--web.listen-address=${address}`];
    const command = { program: programPath("prometheus", "usr/bin/prometheus"), args };
    const prometheus = await ServerProcess.start(command, /ready to receive web requests/);
    onTestFinished(() => prometheus.kill());
    // Three scrapes reach all three replicas.
    const query = encodeURIComponent("sum_over_time(up[1m]) >= 3 and min_over_time(up[1m]) == 1");
    await eventually(async () => {
      const answer = await fetch(`http://${address}/api/v1/query?query=${query}`);
      expect(await answer.json()).toMatchObject({ data: { result: [{ metric: { job: "agentbus" } }] } });
    });
  });
});

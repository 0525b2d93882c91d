import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ServerProcess } from "../../brokers/index.ts";
import { freePort } from "../../support/free-port.ts";
import { AGENTBUS } from "../../support/hub-process.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { ROOT, run } from "./run.ts";

const shipped = (file: string) => readFileSync(join(ROOT, "deploy", file), "utf8");

// It may compile SQLite, which takes a minute or more.
test("the image's build steps, run without an engine, give a hub that passes its health check", {
  timeout: 900_000,
}, async () => {
  const root = tempFolder();
  const dockerfile = shipped("Dockerfile").replaceAll("\\\n", "");
  const [, build = ""] = dockerfile.replace(/\/src\b|\/opt\/agentbus/g, (path) => root + path).split(/^FROM .*/m);
  let folder = root;
  for (const [, instruction, rest = ""] of build.matchAll(/^(WORKDIR|COPY|RUN) (.*)/gm)) {
    if (instruction === "WORKDIR") {
      folder = rest;
      mkdirSync(folder, { recursive: true });
    } else if (instruction === "RUN") await run(folder, ["sh", "-c", rest]);
    else {
      const filter = (path: string) => !/\/(node_modules|dist)$|packages\/[^/]+\/test$/.test(path);
      for (const [name] of shipped("Dockerfile.dockerignore").matchAll(/(?<=^!).*/gm)) {
        cpSync(join(ROOT, name), join(folder, name), { recursive: true, filter });
      }
    }
  }

  const agentbus = join(folder, "node_modules/.bin/agentbus");
  const env = { AGENT_BUS_HOME: join(root, "home"), AGENT_BUS_PORT: String(await freePort()) };
  const healthCheck = () => run(root, JSON.parse(/^HEALTHCHECK .* CMD (.*)/m.exec(dockerfile)?.[1] ?? ""), env);
  await expect(healthCheck()).rejects.toMatchObject({ code: 1 });
  const hub = await ServerProcess.start({ program: agentbus, args: ["serve"], env }, /the hub is ready/);
  onTestFinished(() => hub.kill());
  await healthCheck();
  await run(root, [agentbus, "send", "bob", "hi"], env);
  expect((await run(root, [agentbus, "receive", "--as", "bob"], env)).stdout).toContain("hi");
  console.log(`The image adds ${(await run(folder, ["du", "-sm", "."])).stdout.split("\t")[0]} MiB to Node's.`);
});

test.runIf(existsSync("/usr/bin/systemd-analyze"))("systemd finds no fault in the unit", async () => {
  const unit = join(tempFolder(), "agentbus.service");
  writeFileSync(unit, shipped("systemd/agentbus.service").replaceAll("/usr/local/bin/agentbus", AGENTBUS));
  expect(await run(ROOT, ["systemd-analyze", "verify", unit])).toEqual({ stdout: "", stderr: "" });
});

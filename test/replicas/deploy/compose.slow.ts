import { cpSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadConfig, resolveBackend } from "@agentbus/hub";
import { expect, onTestFinished, test } from "vitest";
import { RedisServer } from "../../../packages/storage/src/redis/server.ts";
import { describeWith } from "../../brokers/describe-with.ts";
import { programPath, ServerProcess } from "../../brokers/index.ts";
import { freePort } from "../../support/free-port.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { ROOT, run } from "./run.ts";

interface Service {
  build?: object;
  command?: string[];
  environment?: Record<string, string>;
  ports?: { host_ip: string }[];
  volumes?: { type: string; source: string; target: string }[];
}

/** A copy of the folder as it is shipped, and Compose's own reading of its files, which needs no engine. */
function shipped() {
  const deploy = join(tempFolder(), "deploy");
  cpSync(join(ROOT, "deploy"), deploy, { recursive: true, filter: (path) => !/\/(\.env|secrets)$/.test(path) });
  const folder = join(deploy, "compose");
  async function read(files: string) {
    const args = [...files.split(" ").flatMap((file) => ["-f", file]), "config", "--format", "json"];
    const { stdout, stderr } = await run(folder, [programPath("compose", "bin/docker-compose"), ...args]);
    expect(stderr).toBe("");
    return JSON.parse(stdout) as { services: Record<string, Service>; secrets?: Record<string, { file: string }> };
  }
  return { folder, read, init: () => run(folder, ["./init.sh"]) };
}

describeWith(["compose", "redis"], "the compose files", () => {
  test.each([
    ["hub.yaml", ["embedded"]],
    ["site.yaml rabbitmq.yaml", ["rabbitmq", "rabbitmq"]],
    ["site.yaml kafka.yaml", ["kafka", "kafka"]],
    ["federation.yaml", ["redis", "redis", "redis", "redis"]],
  ])("%s: no secret has a default, every file is there, and the hubs take their settings", async (files, backends) => {
    const { read, init } = shipped();
    if (backends.length > 1) {
      await expect(read(files)).rejects.toThrow("run init.sh");
      await init();
    }
    const project = await read(files);
    const services = Object.values(project.services);
    const mounts = services.flatMap(({ volumes = [] }) => volumes.filter(({ type }) => type === "bind"));
    const needed = [
      ...mounts.map(({ source }) => source),
      ...Object.values(project.secrets ?? {}).map(({ file }) => file),
    ];
    expect(needed.filter((path) => !existsSync(path))).toEqual([]);
    expect([...new Set(services.flatMap(({ ports = [] }) => ports.map(({ host_ip }) => host_ip)))]).toEqual([
      "127.0.0.1",
    ]);
    const configs = services
      .filter(({ build }) => build)
      .map(({ environment = {}, volumes = [] }) => {
        const file = volumes.find(({ target }) => target === environment.AGENT_BUS_CONFIG)?.source;
        return loadConfig({ env: environment, flags: { home: tempFolder(), config: file } });
      });
    expect(configs.map((config) => [resolveBackend(config), config.warnings])).toEqual(
      backends.map((name) => [name, []]),
    );
  });

  test("init.sh makes new secrets for each copy, and keeps those that exist", async () => {
    const [one, other] = [shipped(), shipped()];
    const secretsOf = async ({ folder, init }: typeof one) =>
      init().then(() => [".env", "secrets/site.key"].map((file) => readFileSync(join(folder, file), "utf8")));
    const first = await secretsOf(one);
    expect(await secretsOf(one)).toEqual(first);
    expect((await secretsOf(other)).filter((secret) => first.includes(secret))).toEqual([]);
  });

  test("init.sh adds to a hand-written .env, and keeps other users out of it", async () => {
    const { folder, init } = shipped();
    const file = join(folder, ".env");
    writeFileSync(file, "HUB_ID=berlin", { mode: 0o644 });
    await init();
    expect(readFileSync(file, "utf8")).toMatch(/^HUB_ID=berlin\nREDIS_PASSWORD=/);
    expect(statSync(file).mode & 0o777).toBe(0o600);
  });

  test("Redis, started with the site's arguments, syncs each write and takes the replicas' password", async () => {
    const { read, init } = shipped();
    await init();
    const { services } = await read("site.yaml rabbitmq.yaml");
    const port = await freePort();
    const args = [...(services.redis?.command?.slice(1) ?? []), "--bind", "127.0.0.1", "--port", String(port)];
    const redis = await ServerProcess.start(
      { program: programPath("redis", "bin/redis-server"), args, cwd: tempFolder() },
      /Ready to accept/,
    );
    onTestFinished(() => redis.kill());
    const context = { settings: loadConfig({ env: { AGENT_BUS_HOME: tempFolder() } }), warn: () => {} };
    const connect = (url?: string) => new RedisServer({ url }, "AGENT_BUS_STATE_URL").connect(context);
    await expect(connect(`redis://127.0.0.1:${port}`)).rejects.toThrow("NOAUTH");
    const { client, durability } = await connect(
      services["hub-1"]?.environment?.AGENT_BUS_STATE_URL?.replace("@redis:6379", `@127.0.0.1:${port}`),
    );
    client.disconnect();
    expect(durability.survives_power_loss).toBe(true);
  });
});

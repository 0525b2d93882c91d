import { writeFileSync } from "node:fs";
import { globalAgent } from "node:http";
import { join } from "node:path";
import { type ConnectOptions, createClient } from "@agentbus/client";
import { loadConfig, startHub } from "@agentbus/hub";
import { type Input, randomTag, systemClock } from "@agentbus/protocol";
import { pino } from "pino";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { freePort } from "./free-port.ts";
import { ManualClock } from "./manual-clock.ts";
import { tempFolder } from "./temp-folder.ts";

export interface TestHubOptions {
  /** The content of config.yaml. */
  config?: object;
  /** The rules of a policy file. */
  rules?: object[];
  env?: Record<string, string>;
  /** By default time stands still, so a wait ends only when its mail comes or the test moves `clock`. */
  realTime?: boolean;
  /** Starts what stands for the hub, such as replicas behind a load balancer. */
  launch?: typeof startHub;
}

export type TestHub = Awaited<ReturnType<typeof startTestHub>>;

/** A real hub in this process, on a free port and a home of its own, stopped when the test ends. */
export async function startTestHub({
  config = {},
  rules,
  env = {},
  realTime = false,
  launch = startHub,
}: TestHubOptions = {}) {
  const home = tempFolder();
  const clock = new ManualClock();
  const logs: { level: number; msg: string }[] = [];
  const logger = pino({}, { write: (line) => void logs.push(JSON.parse(line)) });
  const hubId = `t${randomTag()}`;
  const writeRules = (list: object[]) => writeFileSync(join(home, "policy.yaml"), stringify({ rules: list }));
  const writeConfig = (keys: object) => {
    writeFileSync(join(home, "config.yaml"), stringify({ hub_id: hubId, policy: rules && "policy.yaml", ...keys }));
  };
  const start = (port: string) => {
    const loaded = loadConfig({ env: { ...env, AGENT_BUS_HOME: home, AGENT_BUS_PORT: port } });
    return launch({ config: loaded, clock: realTime ? systemClock : clock, logger });
  };
  if (rules) writeRules(rules);
  writeConfig(config);
  let running = await start(env.AGENT_BUS_PORT ?? String(await freePort()));
  onTestFinished(() => running.stop());
  const { url } = running;

  function runningCore() {
    if (!running.engine.running) throw new Error("this hub does not run the core");
    const { context, core } = running.engine.running;
    return { context, core };
  }

  /** An SDK client with the owner's token unless given another. It does not retry unless told to. */
  function client(options: ConnectOptions = {}) {
    const bus = createClient({ url, token: running.engine.owner.token, retryMs: 0, env: {}, ...options });
    onTestFinished(() => bus.close());
    return bus;
  }
  const token = async (name: string, more: Partial<Input<"create_token">> = {}) =>
    (await client({ transport: "http" }).call("create_token", { name, ...more })).token;

  return {
    url,
    home,
    clock,
    logs,
    client,
    token,
    writeConfig,
    /** With the core that it runs. */
    get engine() {
      return { ...running.engine, ...runningCore() };
    },
    /** A client with the owner's token. Calls go over HTTP, so it works across a restart. */
    get owner() {
      return client({ transport: "http" });
    },
    /** A client with an agent token of its own, which has made no call yet. It reconnects after a restart. */
    agent: async (name: string, more: Partial<Input<"create_token">> = {}) =>
      client({ token: await token(name, more), retryMs: 10_000 }),
    /** Posts text as `curl -d` does, with the owner's token. */
    async post(body: string | Uint8Array | object, headers: Record<string, string> = {}) {
      const response = await fetch(`${url}/graph/bus`, {
        method: "POST",
        headers: { authorization: `Bearer ${running.engine.owner.token}`, connection: "close", ...headers },
        body: typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body),
      });
      const text = await response.text();
      return { status: response.status, headers: response.headers, text, json: JSON.parse(text) };
    },
    setRules(list: object[]) {
      writeRules(list);
      running.engine.reloads.reloadAll();
    },
    /** Moves the clock, and runs a round of upkeep. */
    async pass(ms: number) {
      clock.advance(ms);
      await runningCore().core.parts.reaper.run();
    },
    stop: () => running.stop(),
    /** Stops the hub and starts it again on the same port. */
    async restart(whileStopped?: () => unknown) {
      await running.stop();
      // A restart within one process is over before the pool has noticed that its connections were closed.
      globalAgent.destroy();
      await whileStopped?.();
      running = await start(new URL(url).port);
    },
  };
}

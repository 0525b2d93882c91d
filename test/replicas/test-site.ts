import { type EngineOptions, type Hub, startHub } from "@agentbus/hub";
import { onTestFinished } from "vitest";
import type { Broker } from "../brokers/index.ts";
import { startTestHub, type TestHubOptions } from "../support/test-hub.ts";
import { replicaHomes } from "./homes.ts";
import { startLoadBalancer } from "./load-balancer.ts";

/** The variables of a replica whose log is on `broker`. */
export const siteEnv = (broker: Broker, redis: Broker) => ({ ...broker.env, AGENT_BUS_STATE_URL: redis.url });

/** Three replicas in this process behind nginx, as one test hub. Its `engine` is the holder's. */
export async function startTestSite(env: Record<string, string>, options: TestHubOptions = {}) {
  let replicas: Hub[] = [];
  let starts = 0;
  const holder = () => replicas.find(({ engine }) => engine.running) as Hub;

  async function launch({ config, ...rest }: EngineOptions): Promise<Hub> {
    const homes = replicaHomes(config.home, 3);
    // After each restart another replica is the holder.
    const [first = "", ...others] = [...homes.splice(starts++ % 3), ...homes];
    const start = (home: string) => startHub({ ...rest, config: { ...config, home, port: 0 } });
    const own = [await start(first), ...(await Promise.all(others.map(start)))];
    replicas = own;
    const balancer = await startLoadBalancer(
      config.port,
      own.map(({ url }) => url),
    );
    let stopped: Promise<void> | undefined;
    const stop = async () => {
      for (const replica of own.toReversed()) await replica.stop();
      await balancer.stop();
    };
    return {
      url: balancer.url,
      get engine() {
        return (holder() ?? own[0]).engine;
      },
      stop: () => (stopped ??= stop()),
    };
  }

  const hub = await startTestHub({ ...options, env: { ...options.env, ...env }, launch });
  return Object.assign(hub, {
    holder,
    followers: () => replicas.filter((replica) => replica !== holder()),
    /** One more replica, with settings of its own. */
    async join(change: (config: EngineOptions["config"]) => Partial<EngineOptions["config"]>) {
      const { config, clock, logger } = holder().engine;
      const joined = await startHub({ config: { ...config, ...change(config) }, clock, logger });
      onTestFinished(() => joined.stop());
      return joined;
    },
  });
}

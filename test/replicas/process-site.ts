import { randomTag } from "@agentbus/protocol";
import { type Broker, temporaryFolder } from "../brokers/index.ts";
import { freePort } from "../support/free-port.ts";
import { HubProcess } from "../support/hub-process.ts";
import { replicaHomes } from "./homes.ts";
import { startLoadBalancer } from "./load-balancer.ts";

const ROLE = /this replica (holds|follows|has lost)/g;

export type ProcessSite = Awaited<ReturnType<typeof startProcessSite>>;

/** Replicas as processes of their own, with the default lease, behind nginx. The first starts as the holder. */
export async function startProcessSite(
  broker: Broker,
  redis: Broker,
  { count = 3, nodeArgs = undefined as string[] | undefined } = {},
) {
  const folder = await temporaryFolder("site");
  const hubId = `t${randomTag()}`;
  const env = { ...broker.env, AGENT_BUS_STATE_URL: redis.url, AGENT_BUS_HUB_ID: hubId };
  const replicas: HubProcess[] = [];
  for (const home of replicaHomes(folder.path, count)) replicas.push(await HubProcess.start({ home, env, nodeArgs }));
  const balancer = await startLoadBalancer(
    await freePort(),
    replicas.map(({ url }) => url),
  );
  const saysItHolds = ({ log }: HubProcess) => [...log.matchAll(ROLE)].at(-1)?.[1] === "holds";
  return {
    hubId,
    replicas,
    url: balancer.url,
    ownerToken: (replicas[0] as HubProcess).ownerToken,
    /** By their logs, so ask only while all are running. */
    holders: () => replicas.filter(saysItHolds),
    async stop(signal?: NodeJS.Signals) {
      await Promise.all([balancer.stop(), ...replicas.map((replica) => replica.kill(signal))]);
      await folder.remove();
    },
  };
}

import { onTestFinished } from "vitest";
import { BROKER_NAMES, type BrokerName, startBroker } from "../../brokers/index.ts";
import { dial, type ProcessSite, startSite } from "../../federation/sites.ts";
import { startProcessSite } from "../../replicas/process-site.ts";
import { FaultProxy } from "../../support/fault-proxy.ts";
import type { HubProcess } from "../../support/hub-process.ts";
import { runHub } from "../hub-steps.ts";
import { type LoadOptions, siteOf } from "../index.ts";
import { canTrace } from "../machine.ts";
import {
  brokerFaults,
  brokerKill,
  diskFaults,
  type Fault,
  halfOpen,
  networkFaults,
  pause,
  processFaults,
} from "./faults.ts";
import { watchRelays } from "./relay-watch.ts";

/** Something running that ends with the test, the load to put on it, and what may go wrong with it. */
export interface Target {
  readonly load: LoadOptions;
  /** Where tasks are dispatched and claimed. */
  readonly taskDoor: { url: string; token: string };
  readonly faults: Fault[];
}

const PAST_THE_LEASE_MS = 6000;

export async function runBroker(name: BrokerName, proxied = true) {
  const broker = await startBroker(name, { proxied });
  onTestFinished(() => broker.stop());
  return broker;
}

/** A way in for clients that can break. */
async function frontOf(url: string, ownerToken: string) {
  const proxy = await FaultProxy.start(Number(new URL(url).port));
  onTestFinished(() => proxy.stop());
  const proxied = `http://127.0.0.1:${proxy.port}`;
  const site = siteOf({ url: proxied, ownerToken });
  return { site, door: { url: proxied, token: ownerToken }, faults: networkFaults("client to hub", proxy) };
}

export async function oneHub(backend?: BrokerName): Promise<Target> {
  const broker = backend && (await runBroker(backend));
  const hub = await runHub({ env: broker?.env });
  const front = await frontOf(hub.url, hub.ownerToken);
  // On a broker the home's disk still holds the state.
  const storageFaults = [...(broker ? brokerFaults(broker) : []), ...(canTrace() ? diskFaults(hub) : [])];
  return {
    load: { sites: [front.site], duplicates: broker ? "after-unknown" : "none", readers: 4, burst: 128 },
    taskDoor: front.door,
    faults: [...processFaults("hub", () => hub), ...front.faults, ...storageFaults],
  };
}

async function replicas(backend: BrokerName): Promise<Target> {
  const [broker, redis] = await Promise.all([runBroker(backend), runBroker("redis")]);
  const site = await startProcessSite(broker, redis);
  onTestFinished(() => site.stop());
  const { ownerToken } = site;
  const front = await frontOf(site.url, ownerToken);
  // A round waits for accepted sends before each fault, so some replica holds the lease.
  const holder = () => (site.holders()[0] ?? site.replicas[0]) as HubProcess;
  const follower = () => site.replicas.find((each) => each !== holder()) as HubProcess;
  const sites = [front.site, ...site.replicas.map(({ url }) => siteOf({ url, ownerToken }))];
  return {
    load: { sites, duplicates: "after-unknown", readers: 4, burst: 64 },
    taskDoor: front.door,
    faults: [
      ...processFaults("holder", holder).map((fault) => ({ ...fault, weight: 2 })),
      ...processFaults("follower", follower),
      { name: "holder: paused past its lease", weight: 1, inject: () => pause(holder(), PAST_THE_LEASE_MS) },
      ...front.faults,
      ...brokerFaults(broker),
      ...networkFaults("hub to state store", redis.proxy as FaultProxy).map((fault) => ({ ...fault, weight: 1 })),
      brokerKill("state store", redis),
    ],
  };
}

async function watched(site: ProcessSite) {
  return { ...site, ...(await watchRelays(site.url)), duplicates: "after-unknown" as const };
}

/**
 * A ring of five hubs, one on each backend, so a topic message has two paths to each. A hub that loses touch with its
 * broker may store a peer's batch twice: so where brokers break, each hub's answers to its peers are watched.
 */
async function mesh(breaksBrokers: boolean): Promise<Target> {
  const brokers = await Promise.all(BROKER_NAMES.map((name) => runBroker(name, breaksBrokers)));
  const hubs = await Promise.all([startSite("embedded"), ...brokers.map(({ name, env }) => startSite(name, { env }))]);
  // The watch would hide a link's faults from the hub behind it, so a mesh with sound brokers goes without.
  const sites = await Promise.all(hubs.map((site, index) => (breaksBrokers && index > 0 ? watched(site) : site)));
  const at = (index: number) => sites.at(index % sites.length) as ProcessSite;
  const faults = processFaults("embedded hub", () => at(0).hub);
  for (const [index, site] of sites.entries()) {
    const next = at(index + 1);
    const terms = (beyond: number) => ({ transit: true, timeout: "5s", reaches: [at(beyond).id] });
    const proxies = await Promise.all([dial(site, next, terms(index + 2)), dial(next, site, terms(index - 1))]);
    for (const proxy of proxies) {
      const onLink = [...networkFaults("link", proxy), halfOpen("link", proxy)];
      faults.push(...onLink.map((fault) => ({ ...fault, weight: fault.weight / 4 })));
    }
    if (breaksBrokers && index > 0) faults.push(...processFaults("hub on a broker", () => site.hub));
  }
  if (breaksBrokers)
    faults.push(...brokers.flatMap(brokerFaults).map((fault) => ({ ...fault, weight: fault.weight / 2 })));
  return {
    load: { sites, writers: 5, readers: 5, burst: 16, pauseMs: 50 },
    taskDoor: { url: at(0).url, token: at(0).hub.ownerToken },
    faults,
  };
}

export const TARGETS: Record<string, () => Promise<Target>> = {
  embedded: () => oneHub(),
  ...Object.fromEntries(BROKER_NAMES.map((name) => [name, () => oneHub(name)])),
  ...Object.fromEntries(BROKER_NAMES.map((name) => [`replicas-${name}`, () => replicas(name)])),
  mesh: () => mesh(false),
  "mesh-brokers": () => mesh(true),
};

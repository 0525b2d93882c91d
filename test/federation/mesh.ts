import type { AgentBus, Message } from "@agentbus/client";
import { expect, onTestFinished } from "vitest";
import { eventually } from "../behaviour/steps.ts";
import { FaultProxy } from "../support/fault-proxy.ts";
import { startTestHub, type TestHubOptions } from "../support/test-hub.ts";

export type MeshHub = Awaited<ReturnType<typeof startMeshHub>>;

/** A hub in this process whose peers a test changes in its YAML file. */
export async function startMeshHub(id: string, { config, ...options }: TestHubOptions = {}) {
  const hub = await startTestHub({ ...options, config: { ...config, hub_id: id } });
  const peers = new Map<string, object>();
  return Object.assign(hub, {
    id,
    key: hub.engine.linkKeys.current,
    /** Sets a peer's entry, or with no terms removes it, and reloads the file. */
    setPeer(peerId: string, terms?: object) {
      if (terms) peers.set(peerId, { id: peerId, ...terms });
      else peers.delete(peerId);
      hub.writeConfig({ ...config, hub_id: id, peers: [...peers.values()] });
      hub.engine.reloads.reloadAll();
    },
  });
}

/** A recording proxy in front of a hub, which stops with the test. */
export async function proxyTo({ url }: { url: string }) {
  const proxy = await FaultProxy.start(Number(new URL(url).port), { record: true });
  onTestFinished(() => proxy.stop());
  return Object.assign(proxy, { url: `http://127.0.0.1:${proxy.port}` });
}

/** Links two hubs, with the terms at the first one's end and at the second's. */
export function link(first: MeshHub, second: MeshHub, terms: object = {}, secondTerms: object = {}) {
  first.setPeer(second.id, { url: second.url, key: second.key, ...terms });
  second.setPeer(first.id, { url: first.url, key: first.key, ...secondTerms });
}

export const startHubs = <Ids extends string[]>(...ids: Ids) =>
  Promise.all(ids.map((id) => startMeshHub(id))) as Promise<{ [Index in keyof Ids]: MeshHub }>;

/** The hubs berlin and paris, linked. */
export async function startPair(terms: object = {}, parisTerms: object = {}) {
  const [berlin, paris] = await startHubs("berlin", "paris");
  link(berlin, paris, terms, parisTerms);
  return { berlin, paris };
}

export async function linkStatus({ owner }: { owner: AgentBus }, peerId: string) {
  const status = (await owner.call("list_hubs", {})).hubs.find(({ id }) => id === peerId);
  if (!status) throw new Error(`there is no link to ${peerId}`);
  return status;
}

export const linkBecomes = (hub: { owner: AgentBus }, peerId: string, wanted: object) =>
  eventually(async () => expect(await linkStatus(hub, peerId)).toMatchObject(wanted));

/** Resolves once no message is on its way between these hubs. */
export async function settled(...hubs: { owner: AgentBus }[]) {
  const owners = hubs.map(({ owner }) => owner);
  // A message can hop to a hub that has been looked at already, but not more often than there are hubs.
  for (const _ of hubs) {
    for (const owner of owners) {
      await eventually(async () => {
        const { hubs: links } = await owner.call("list_hubs", {});
        expect(links.filter(({ backlog }) => backlog > 0)).toEqual([]);
      });
    }
  }
}

export async function subscriber(hub: MeshHub, topic = ">", name = "reader") {
  const bus = await hub.agent(name);
  await bus.subscribe({ topic });
  return bus;
}

/** Waits for this many messages, and acknowledges them. */
export async function take(bus: AgentBus, count = 1) {
  const messages: Message[] = [];
  while (messages.length < count) {
    const batch = await bus.receive({ wait_ms: 60_000, limit: count - messages.length });
    messages.push(...batch.messages);
    await bus.ack({ cursor: batch.cursor });
  }
  return messages;
}

export const COMMONS = { scope: "commons" } as const;

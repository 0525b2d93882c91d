// Three hubs in a row, berlin ── paris ── tokyo, each a process of its own on loopback with a temporary home.
import { setTimeout as sleep } from "node:timers/promises";
import { type AgentBus, createClient } from "@agentbus/client";
import { errorMessage } from "@agentbus/protocol";
import { temporaryFolder } from "../test/brokers/server-process.ts";
import { addPeer } from "../test/federation/add-peer.ts";
import { HubProcess } from "../test/support/hub-process.ts";

interface Site {
  readonly id: string;
  readonly hub: HubProcess;
  readonly owner: AgentBus;
  stop(): Promise<void>;
}

const PATIENCE_MS = 30_000;

const heading = (text: string): void => console.log(`\n${text}`);
const say = (who: string, what: string): void => console.log(`   ${who.padEnd(14)}${what}`);

async function startSite(id: string): Promise<Site> {
  const home = await temporaryFolder("demo");
  const hub = await HubProcess.start({ home: home.path, env: { AGENT_BUS_HUB_ID: id } });
  const owner = createClient({ url: hub.url, token: hub.ownerToken, env: {} });
  const stop = async (): Promise<void> => {
    await owner.close();
    await hub.kill("SIGTERM");
    await home.remove();
  };
  return { id, hub, owner, stop };
}

async function showLink({ id, owner }: Site, peer: string, state: string, backlog: number): Promise<void> {
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await sleep(50)) {
    const link = (await owner.call("list_hubs", {})).hubs.find((each) => each.id === peer);
    if (link?.state === state && link.backlog === backlog) {
      return say(id, `link to ${peer} is ${link.state}, backlog ${link.backlog}`);
    }
  }
  throw new Error(`the link from ${id} to ${peer} did not become ${state}`);
}

async function publish(
  { id, owner }: Site,
  name: string,
  payload: string,
  scope: "private" | "commons",
): Promise<void> {
  await owner.as(name).send({ topic: "news", payload, scope });
  say(`${name}@${id}`, `sends "${payload}" (${scope})`);
}

/** Prints an agent's mail, once there are `count` messages. */
async function read({ id, owner }: Site, name: string, count: number): Promise<void> {
  for (let left = count; left > 0; ) {
    const { messages, cursor } = await owner.as(name).receive({ wait_ms: PATIENCE_MS });
    if (messages.length === 0) throw new Error(`${name}@${id} got no mail`);
    for (const { sender, payload, federated_from } of messages) {
      const way = federated_from ? [...federated_from, id].join(" → ") : "local";
      say(`${name}@${id}`, `gets  "${payload}" from ${sender} (${way})`);
    }
    await owner.as(name).ack({ cursor });
    left -= messages.length;
  }
}

async function show(berlin: Site, paris: Site, tokyo: Site): Promise<void> {
  heading("1. Three hubs link up: berlin ── paris ── tokyo");
  await addPeer(berlin.owner, paris.hub.url, { transit: true, reaches: ["tokyo"] });
  await addPeer(tokyo.owner, paris.hub.url, { transit: true, reaches: ["berlin"] });
  for (const end of [berlin, tokyo]) await addPeer(paris.owner, end.hub.url, { transit: true });
  for (const end of [berlin, tokyo]) await showLink(end, "paris", "up", 0);
  const readers = [
    [berlin, "ben"],
    [paris, "pia"],
    [tokyo, "taro"],
  ] as const;
  for (const [{ owner }, name] of readers) await owner.as(name).subscribe({ topic: "news" });

  heading("2. A commons message reaches the subscribers of every hub");
  await publish(berlin, "alice", "release 2.0 is out", "commons");
  for (const [site, name] of readers) await read(site, name, 1);

  heading("3. A private one stays home");
  await publish(berlin, "alice", "the staging password changed", "private");
  await read(berlin, "ben", 1);
  await showLink(berlin, "paris", "up", 0);
  for (const [{ id, owner }, name] of readers.slice(1)) {
    say(`${name}@${id}`, `has ${(await owner.as(name).receive()).messages.length} messages`);
  }
  const attempt = berlin.owner.as("alice").send({ to: "taro@tokyo", payload: "psst" });
  say(
    "alice@berlin",
    await attempt.then(
      () => "sent privately to tokyo",
      (error) => `is refused: ${errorMessage(error)}`,
    ),
  );

  heading("4. tokyo is killed, and catches up when it is back");
  await tokyo.hub.kill();
  for (const number of [1, 2, 3]) await publish(berlin, "alice", `bulletin ${number}`, "commons");
  await showLink(paris, "tokyo", "down", 3);
  await tokyo.hub.restart();
  say("tokyo", "starts again");
  await read(tokyo, "taro", 3);
  await showLink(paris, "tokyo", "up", 0);
}

const sites = await Promise.all([startSite("berlin"), startSite("paris"), startSite("tokyo")]);
try {
  await show(...sites);
  heading("To link hubs of your own, see docs/federation.md.");
} finally {
  await Promise.all(sites.map((site) => site.stop()));
}

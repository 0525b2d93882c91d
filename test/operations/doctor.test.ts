import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { inspectHosts, planSettings } from "@agentbus/hosts";
import { examineHub, loadConfig } from "@agentbus/hub";
import { type Finding, HOUR, MINUTE } from "@agentbus/protocol";
import { describe, expect, onTestFinished, test } from "vitest";
import { drain, range, sendAll } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { makeCertificates, startBroker } from "../brokers/index.ts";
import { commandOn, hubAndCommand } from "../cli/agentbus.ts";
import { COMMONS, link, linkBecomes, linkStatus, proxyTo, startHubs, subscriber, take } from "../federation/mesh.ts";
import { startServer } from "../gateways/native.ts";
import { freePort } from "../support/free-port.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub, type TestHub, type TestHubOptions } from "../support/test-hub.ts";

type Environment = Record<string, string>;

const examine = ({ home }: { home: string }, env: Environment = {}) =>
  examineHub({ home, env: {} }, () => loadConfig({ env: { AGENT_BUS_HOME: home, AGENT_BUS_PORT: "0", ...env } }));

/** Each finding that is not fine, on one line. Every one of them has a fix. */
function troubles(findings: Finding[]) {
  const found = findings.filter(({ level }) => level !== "ok");
  for (const { fix } of found) expect(fix).toBeTruthy();
  return found.map(({ level, check, message, fix }) => `${level} ${check}: ${message} => ${fix}`);
}

const names = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));
const write = (file: string, text: string) => (hub: TestHub) => writeFileSync(join(hub.home, file), text);
const linkKey = (mode: number) => (hub: TestHub) => {
  const [link, file] = [join(hub.home, "hub.key"), join(tempFolder(), "hub.key")];
  renameSync(link, file);
  chmodSync(file, mode);
  symlinkSync(file, link);
};
const allowAll = { action: "*", effect: "allow" };

interface Fault {
  hub?: TestHubOptions;
  plant?(hub: TestHub): unknown;
  env?: Environment;
  named: RegExp[];
}

const WHILE_RUNNING: Record<string, Fault> = {
  "a misspelt key": { plant: write("config.yaml", "prot: 7600"), named: [/^fail config: .*config.yaml:1.*"prot"/] },
  "a misspelt variable": { env: { AGENT_BUS_PROT: "1" }, named: [/^warn config: .*AGENT_BUS_PORT/] },
  "an open port without TLS": { env: { AGENT_BUS_HOST: "0.0.0.0" }, named: [/^warn config: .*in the clear.*tls.cert/] },
  "a broken policy": {
    hub: { rules: [allowAll] },
    plant: write("policy.yaml", "rules:\n  - { action: bus.sned, effect: allow }"),
    named: [/^fail policy: .*policy.yaml:2/],
  },
  "a rule that never applies": {
    hub: { rules: [allowAll, { action: "bus.send", effect: "deny" }] },
    named: [/^warn policy: rule 1 .* matches everything/],
  },
  "a policy that allows nothing": { hub: { rules: [] }, named: [/^fail policy: no rule/, /^warn round trip/] },
  "a readable key": {
    plant: ({ home }) => chmodSync(join(home, "hub.key"), 0o644),
    named: [/^warn keys: .* => chmod 600 .*hub.key/],
  },
  "a readable key in an open home": {
    plant: ({ home }) => [chmodSync(home, 0o755), chmodSync(join(home, "hub.key"), 0o644)],
    named: [/^fail keys: .* => chmod 700/, /^fail keys: .* => chmod 600 .*hub.key/],
  },
  "nothing of a linked key that a group may read": { plant: linkKey(0o440), named: [] },
  "a linked key that all may read": { plant: linkKey(0o444), named: [/^fail keys: .* => chmod 600 .*hub.key/] },
  "an open home": { plant: ({ home }) => chmodSync(home, 0o755), named: [/^fail keys: .* => chmod 700/] },
  "a damaged key": { plant: write("hub.key", "oops"), named: [/^fail keys: .*not an Ed25519/] },
  "a full disk": {
    hub: { config: { limits: { disk_reserve_bytes: 2 ** 52 } } },
    named: [/^fail disk: .*sends are refused/, /^fail round trip/],
  },
  "a backend that keeps nothing": {
    hub: { config: { log_backend: "memory" } },
    named: [/^warn backend: .*nothing survives.*AGENT_BUS_LOG_BACKEND/],
  },
  "mail that nobody takes": {
    async plant({ owner, clock }) {
      for (const name of ["reviewer", "deaf"]) await owner.as(name).register();
      await sendAll(owner, { to: "deaf" }, range(3));
      await sendAll(owner, { to: "reviewer" }, range(2));
      await owner.send({ to: "reveiwer", payload: 1 });
      clock.advance(2 * HOUR);
      await owner.as("deaf").receive();
    },
    named: [
      /^warn mailboxes: .*"deaf" is stuck: 3 unread.*120 min => it is online but acknowledges nothing/,
      /^warn mailboxes: .*"reviewer".* => start it/,
      /^warn mailboxes: .*"reveiwer".*was "reviewer" meant/,
    ],
  },
  "a full mailbox": {
    hub: { config: { limits: { mailbox_messages: 2 } } },
    plant: ({ owner }) => sendAll(owner, { to: "bob" }, range(2)),
    named: [/^fail mailboxes: .*"bob" is full/],
  },
  "a dead letter": {
    async plant({ owner }) {
      const { msg_group } = await owner.send({ to: "bob", payload: 1 });
      await owner.as("bob").call("reject", { msg_group, reason: "no" });
    },
    named: [/^warn dead letters: 1 rejected => .*agentbus dlq list/],
  },
};

const DOWN = /^fail hub: no hub is running .* => agentbus serve/;

const WHILE_STOPPED: Record<string, Fault> = {
  "nothing else": { named: [DOWN] },
  "a damaged database": {
    plant: write("hub.db", "not a database".repeat(100)),
    named: [DOWN, /^fail start: .*hub.db.* => .*agentbus restore/],
  },
  "a broken config": { plant: write("config.yaml", "port: ["), named: [/^fail config/, /^fail hub/] },
  "settings for another backend": {
    env: { AGENT_BUS_LOG_BACKEND: "memory" },
    named: [DOWN, /^warn start: the hub last ran on embedded/],
  },
};

describe.each([
  ["a running hub", WHILE_RUNNING, false],
  ["a stopped hub", WHILE_STOPPED, true],
])("of %s, doctor names", (_, faults, stopped) => {
  test.each(Object.entries(faults))("%s", async (_name, { hub: options, plant, env, named }) => {
    const hub = await startTestHub(options);
    if (stopped) await hub.stop();
    await plant?.(hub);
    expect(troubles(await examine(hub, env))).toEqual(names(...named));
  });
});

test("doctor names the log files of a database that is gone, and they serve again once it is back", async () => {
  const hub = await startTestHub();
  await hub.owner.send({ to: "bob", payload: "kept" });
  await hub.stop();
  const [database, aside] = [join(hub.home, "hub.db"), join(tempFolder(), "hub.db")];
  const [series] = String(readdirSync(join(hub.home, "log"))[0]).split("-");
  renameSync(database, aside);
  const stray = new RegExp(`^warn log files: .*log/${series}-\\* .* => .*put .* back`);
  expect(troubles(await examine(hub))).toEqual(names(DOWN, stray));

  await hub.restart(() => renameSync(aside, database));
  expect((await hub.owner.as("bob").receive()).messages).toMatchObject([{ payload: "kept" }]);
});

test("doctor names a port that is taken, a certificate about to expire, and a bad token", async () => {
  const hub = await startTestHub();
  const revoked = await hub.token("olga", { roles: ["operator"] });
  await hub.owner.call("revoke_token", { name: "olga" });
  expect(troubles(await examineHub({ url: hub.url, token: revoked }))).toEqual(
    names(/^fail hub: .*revoked.*token create/),
  );
  expect(troubles(await examineHub({ url: hub.url, token: await hub.token("ann") }))).toEqual(names(/^warn token/));

  await hub.stop();
  const port = await freePort();
  const squatter = createServer().listen(port, "127.0.0.1");
  onTestFinished(() => void squatter.close());
  await once(squatter, "listening");
  const { certFile, keyFile } = await makeCertificates();
  hub.writeConfig({ tls: { cert: certFile, key: keyFile } });
  expect(troubles(await examine(hub, { AGENT_BUS_PORT: String(port) }))).toEqual(
    names(/^warn tls: .*expires on/, DOWN, /^fail port: .*EADDRINUSE/),
  );
});

test("doctor names a peer that is away, has another key, is another hub, has a wrong clock or does not link back", async () => {
  const [berlin, paris, rome, oslo] = await startHubs("berlin", "paris", "rome", "oslo");
  link(berlin, paris);
  await linkBecomes(berlin, "paris", { state: "up" });
  expect(troubles(await examine(berlin))).toEqual([]);

  berlin.setPeer("away", { url: `http://127.0.0.1:${await freePort()}`, key: rome.key });
  berlin.setPeer("lima", { url: rome.url, key: rome.key });
  berlin.setPeer("oslo", { url: oslo.url, key: oslo.key });
  berlin.setPeer("rome", { url: rome.url, key: paris.key });
  await linkBecomes(berlin, "oslo", { state: "down" });
  expect(troubles(await examine(berlin))).toEqual(
    names(
      /^fail peer away: cannot reach/,
      /^fail peer lima: .* is the hub rome/,
      /^fail peer oslo: the link is down.* => add this hub at the peer/,
      /^fail peer rome: its key.*not the one pinned/,
    ),
  );
  berlin.clock.advance(3 * MINUTE);
  expect(troubles(await examine(berlin))).toContainEqual(expect.stringMatching(/^warn peer paris: .* s behind .*NTP/));
});

test("doctor takes no mail from agents whose names are like those of its own", async () => {
  const hub = await startTestHub();
  const agents = ["clinic/trial-enrollment/nurse", "ann/doctor"].map((name) => hub.owner.as(name));
  for (const agent of agents) await agent.send({ to: agent.agent, payload: "real" });
  hub.clock.advance(5 * MINUTE);
  await examine(hub);
  await examineHub({ url: hub.url, token: await hub.token("ann") });
  for (const agent of agents) expect(await drain(agent)).toEqual(["real"]);
});

test("looking at a stopped hub checks its peer, and sends it nothing of what waits", async () => {
  const [berlin, paris] = await startHubs("berlin", "paris");
  const reader = await subscriber(paris);
  berlin.setPeer("paris", { url: paris.url, key: paris.key });
  await berlin.owner.send({ topic: "news", payload: "waiting", ...COMMONS });
  await berlin.restart(async () => {
    paris.setPeer("berlin", { key: berlin.key });
    const findings = await examine(berlin);
    expect(troubles(findings)).toEqual(names(DOWN));
    expect(findings).toContainEqual(expect.objectContaining({ check: "peer paris", level: "ok" }));
    expect((await commandOn(berlin.home).agentbus("audit")).code).toBe(0);
    expect((await linkStatus(paris, "berlin")).state).toBe("connecting");
    expect((await reader.receive()).messages).toEqual([]);
  });
  expect(await take(reader)).toMatchObject([{ payload: "waiting" }]);
});

describeWith("nats", "with a NATS bridge", () => {
  test("doctor does not connect the bridge of a stopped hub", async () => {
    const server = await startServer();
    const hub = await startTestHub();
    await hub.stop();
    const proxy = await proxyTo(server);
    hub.writeConfig({ nats_bridge: { url: `nats://127.0.0.1:${proxy.port}` } });
    expect(troubles(await examine(hub))).toEqual(names(DOWN));
    expect(proxy.accepted).toBe(0);
  });
});

describeWith("redis", "on a broker", () => {
  test("doctor names a broker that has gone, while the hub runs and when it would start", async () => {
    const broker = await startBroker("redis");
    onTestFinished(() => broker.stop());
    const hub = await startTestHub({ env: broker.env, realTime: true });
    await broker.stop();
    await expect(hub.owner.send({ to: "bob", payload: 1 })).rejects.toMatchObject({ code: "unavailable" });
    expect(troubles(await examine(hub, broker.env))).toEqual(names(/^fail backend: redis cannot/, /^fail round trip/));
    await hub.stop();
    expect(troubles(await examine(hub, broker.env))).toEqual(names(DOWN, /^fail start: .* => start the broker/));
  }, 90_000);
});

test("doctor names a host whose program has moved, whose hooks are gone, or whose settings are broken", () => {
  const [project, own] = [tempFolder(), tempFolder()];
  const place = { project, env: { CLAUDE_CONFIG_DIR: own, CODEX_HOME: own, GEMINI_CLI_HOME: own } };
  const connect = (host: "claude" | "codex", script: string, hook?: string) => {
    const server = { command: process.execPath, args: [script, "mcp"] };
    for (const file of planSettings(host, place, { server, hook, trust: false })) file.save();
  };
  connect("claude", import.meta.filename, "agentbus hook claude");
  expect(inspectHosts(place)).toMatchObject([{ check: "Claude Code", level: "ok" }]);

  connect("claude", import.meta.filename);
  connect("codex", join(own, "gone.js"), "agentbus hook codex");
  mkdirSync(join(project, ".gemini"));
  writeFileSync(join(project, ".gemini", "settings.json"), "{");
  expect(troubles(inspectHosts(place))).toEqual(
    names(
      /^warn Claude Code: .*no hooks.*connect claude$/,
      /^fail Codex: .*gone.js.*connect codex$/,
      /^warn Gemini CLI/,
    ),
  );
});

test("the command passes a sound hub and leaves no agent behind, and fails a home without one and makes nothing", async () => {
  const { hub, agentbus } = await hubAndCommand();
  const env = { HOME: tempFolder() };
  const sound = await agentbus("doctor", { env });
  expect(sound).toMatchObject({ code: 0, stdout: expect.stringMatching(/ok +round trip.*0 failures, 0 warnings/s) });
  expect((await hub.owner.roster()).roster.map(({ agent_id }) => agent_id)).toEqual(["owner"]);

  const home = join(tempFolder(), "none");
  const absent = await commandOn(home).agentbus("doctor", { env });
  expect(absent).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAIL +hub.*\n +fix: agentbus serve/) });
  expect(existsSync(home)).toBe(false);
});

import { once } from "node:events";
import { copyFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { DefaultAgentCardResolver } from "@a2a-js/sdk/client";
import { fingerprint } from "@agentbus/federation";
import { loadConfig } from "@agentbus/hub";
import { describe, expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { eventually, refusal } from "../behaviour/steps.ts";
import { makeCertificates } from "../brokers/index.ts";
import { commandOn } from "../cli/agentbus.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { COMMONS, link, linkBecomes, linkStatus, proxyTo, startHubs, startMeshHub, startPair, take } from "./mesh.ts";

const KEY = "A".repeat(43);

function configOf(peers: object[] | string) {
  const home = tempFolder();
  writeFileSync(join(home, "config.yaml"), typeof peers === "string" ? peers : stringify({ peers }));
  return loadConfig({ env: { AGENT_BUS_HOME: home } });
}

describe("peers in the YAML file", () => {
  it("have safe defaults, and are read as people save them", () => {
    const { peers } = configOf(
      `\ufeffpeers:\r\n\r\n  - id: Paris\r\n    url: HTTPS://Paris.example.org/\r\n    key: ${KEY}=\r\n    reaches:\r\n`,
    );
    expect(peers).toMatchObject([
      { id: "paris", url: "https://paris.example.org", key: [KEY], tenants: ["default"], transit: false, reaches: [] },
    ]);
  });

  it.each([
    [{ url: "http://paris.example.org" }, /config.yaml:4: .*in the clear.*allow_http/],
    [{ url: "paris:7600" }, /not a URL/],
    [{ url: "https://me:hunter2@paris.example.org" }, /take the password out of its URL$/],
    [{ key: "abc" }, /agentbus hub key/],
    [{ reaches: ["rome"] }, /set transit/],
    [{ timeout: "30d" }, /the most allowed is 10m/],
    [{ exprot: ["a"] }, /did you mean "export"/],
    [{ tls: { ca: "missing.pem" } }, /missing.pem/],
    [{ tls: { ca: "config.yaml" } }, /not a PEM certificate/],
  ])("are refused with the place and the remedy: %j", (wrong, message) => {
    expect(() => configOf([{ id: "paris", key: KEY, ...wrong }])).toThrow(message);
  });

  it("are refused if one is listed twice, and may use plain HTTP if told to", () => {
    const peer = { id: "paris", key: KEY, url: "http://paris.example.org", allow_http: true };
    expect(configOf([peer]).peers).toHaveLength(1);
    expect(() => configOf([peer, peer])).toThrow(/listed twice/);
  });

  it("load from the examples", () => {
    for (const name of ["berlin", "paris", "laptop"]) {
      const config = fileURLToPath(new URL(`../../config/mesh/${name}.yaml`, import.meta.url));
      const { hub_id, peers } = loadConfig({ env: {}, flags: { config, home: tempFolder() } });
      expect([hub_id, peers.length > 0]).toEqual([name, true]);
    }
  });

  it("take effect when the file is saved, and stay as they were if it is broken", async () => {
    const [berlin, paris] = await startHubs("berlin", "paris");
    paris.setPeer("berlin", { url: berlin.url, key: berlin.key });
    berlin.writeConfig({ hub_id: "berlin", peers: [{ id: "paris", url: paris.url, key: paris.key }] });
    await linkBecomes(berlin, "paris", { state: "up", source: "config" });
    berlin.setPeer("paris", { key: "broken" });
    expect(berlin.logs.map(({ msg }) => msg).join()).toContain("kept the last good peers");
    expect(await linkStatus(berlin, "paris")).toMatchObject({ state: "up" });
    await expect(berlin.owner.call("remove_hub", { id: "paris" })).rejects.toMatchObject(refusal("conflict", "YAML"));
  });

  it("make a missing file a fault only if it named some", async () => {
    const [berlin, paris] = await startHubs("berlin", "paris");
    paris.setPeer("berlin", { key: berlin.key });
    for (const hub of [berlin, paris]) {
      rmSync(join(hub.home, "config.yaml"));
      hub.engine.reloads.reloadAll();
    }
    expect(berlin.logs.filter(({ level }) => level >= 50)).toEqual([]);
    expect(paris.logs.map(({ msg }) => msg).join()).toContain("kept the last good peers");
    expect(await linkStatus(paris, "berlin")).toMatchObject({ source: "config" });
  });
});

describe("registered peers", () => {
  it("last across a restart, keep their filters when the key changes, and leave dead letters when removed", async () => {
    const [berlin] = await startHubs("berlin");
    await berlin.owner.call("register_hub", { id: "paris", key: KEY, export: ["news"] });
    await berlin.owner.call("register_hub", { id: "paris", key: berlin.key });
    await berlin.client({ agent: "alice" }).send({ topic: "news", payload: 1, ...COMMONS });
    await berlin.restart();
    expect(await linkStatus(berlin, "paris")).toMatchObject({
      export: ["news"],
      backlog: 1,
      fingerprints: [fingerprint(berlin.key)],
    });
    await expect(berlin.owner.call("remove_hub", { id: "pariss" })).rejects.toMatchObject(
      refusal("unknown_hub", '"paris"'),
    );
    expect((await berlin.owner.call("remove_hub", { id: "paris" })).hubs).toEqual([]);
    expect(await berlin.owner.call("redrive", { reason: "link_expired" })).toMatchObject({
      count: 0,
      failed: [{ error: expect.stringMatching("add it again") }],
    });
  });

  it("need a key only when they are new", async () => {
    const [berlin] = await startHubs("berlin");
    const narrow = () => berlin.owner.call("register_hub", { id: "paris", export: ["news"] });
    await expect(narrow()).rejects.toMatchObject(refusal("invalid_request", '"key"'));
    await berlin.owner.call("register_hub", { id: "paris", key: KEY });
    expect((await narrow()).hubs).toMatchObject([{ export: ["news"], fingerprints: [fingerprint(KEY)] }]);
  });

  it("take changes that come at once in turn, so that none undoes another", async () => {
    const [berlin] = await startHubs("berlin");
    const owner = berlin.client();
    const register = (terms: object) => owner.call("register_hub", { id: "paris", key: KEY, ...terms });
    await register({});
    await Promise.all([register({ export: ["out"] }), register({ import: ["in"] })]);
    expect(await linkStatus(berlin, "paris")).toMatchObject({ export: ["out"], import: ["in"] });
  });

  it("are out of reach of another tenant's operator", async () => {
    const [berlin] = await startHubs("berlin");
    await berlin.owner.call("register_hub", { id: "paris", key: KEY });
    const red = await berlin.agent("red-operator", { tenant: "red", roles: ["operator"] });
    for (const peer of [{ id: "rome", tenants: ["default"] }, { id: "paris" }, { id: "paris", tenants: ["red"] }]) {
      await expect(red.call("register_hub", { key: KEY, ...peer })).rejects.toMatchObject(refusal("forbidden"));
    }
    await expect(red.call("remove_hub", { id: "paris" })).rejects.toMatchObject(refusal("unknown_hub"));
    expect((await red.call("list_hubs", {})).hubs).toEqual([]);
  });

  it("are made by the owner, and their tenant's operator may only set their topics or remove them", async () => {
    const [berlin, other] = await startHubs("berlin", "other");
    const red = await berlin.agent("red-operator", { tenant: "red", roles: ["operator"] });
    const rome = { id: "rome", key: KEY };
    const ownerOnly = refusal("forbidden", "owner's token");
    await expect(red.call("register_hub", { ...rome, url: other.url })).rejects.toMatchObject(ownerOnly);
    await berlin.owner.call("register_hub", { ...rome, tenants: ["red"] });
    await berlin.restart();
    for (const change of [{ url: other.url }, { key: other.key }, { transit: true }, { tenants: ["red", "default"] }]) {
      await expect(red.call("register_hub", { ...rome, ...change })).rejects.toMatchObject(ownerOnly);
    }
    expect((await red.call("register_hub", { id: "rome", export: ["news"] })).hubs).toMatchObject([
      { id: "rome", tenants: ["red"], export: ["news"] },
    ]);
    expect((await red.call("remove_hub", { id: "rome" })).hubs).toEqual([]);
  });
});

describe("the way to a peer", () => {
  it("works in both directions when one hub only dials out, and shows as down once it stops", async () => {
    const { berlin, paris: laptop } = await startPair({ url: undefined, timeout: "1s" });
    const [alice, bob] = [await berlin.agent("alice"), await laptop.agent("bob")];
    await bob.register(COMMONS);
    const answer = alice.ask({ to: "bob@paris", payload: "there?", ...COMMONS });
    await bob.reply((await take(bob))[0] as never, "here");
    expect(await answer).toMatchObject({ payload: "here" });
    const presence = async () =>
      (await alice.roster()).roster.find(({ agent_id }) => agent_id === "bob@paris")?.presence;
    await eventually(async () => expect(await presence()).toBe("online"));
    await laptop.stop();
    await linkBecomes(berlin, "paris", { state: "down", backlog: 0 });
    expect(await presence()).toBe("offline");
  });

  it("is TLS with a private authority, which must be named", async () => {
    const { certFile, keyFile, caFile } = await makeCertificates();
    const berlin = await startMeshHub("berlin");
    const paris = await startMeshHub("paris", { config: { tls: { cert: certFile, key: keyFile } } });
    link(berlin, paris);
    await berlin.client({ agent: "alice" }).send({ topic: "news", payload: 1, ...COMMONS });
    await linkBecomes(berlin, "paris", {
      state: "down",
      backlog: 1,
      last_error: { message: expect.stringMatching("tls.ca") },
    });
    copyFileSync(caFile, join(berlin.home, "ca.pem"));
    link(berlin, paris, { tls: { ca: "ca.pem" } });
    await linkBecomes(berlin, "paris", { state: "up", backlog: 0 });

    berlin.setPeer("paris");
    const { agentbus } = commandOn(berlin.home);
    expect(await agentbus(["hub", "add", paris.url, "--yes"])).toMatchObject({
      code: 3,
      stderr: expect.stringMatching("--ca"),
    });
    expect(await agentbus(["hub", "add", paris.url, "--yes", "--ca", caFile])).toMatchObject({ code: 0 });
    await linkBecomes(berlin, "paris", { state: "up", source: "registered" });
  });

  it("follows no redirect", async () => {
    const [berlin, paris] = await startHubs("berlin", "paris");
    const target = await proxyTo(paris);
    const redirector = createServer((request, response) =>
      response.writeHead(307, { location: target.url + request.url }).end(),
    );
    await once(redirector.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void redirector.close().closeAllConnections());
    link(berlin, paris, { url: `http://127.0.0.1:${(redirector.address() as AddressInfo).port}` });
    await berlin.client({ agent: "alice" }).send({ topic: "news", payload: 1, ...COMMONS });
    await linkBecomes(berlin, "paris", {
      state: "down",
      backlog: 1,
      last_error: { message: expect.stringMatching("redirect") },
    });
    expect(target.accepted).toBe(0);
  });
});

describe("agentbus hub", () => {
  it("links two hubs with one command each, from cards that an A2A client can read", async () => {
    const [berlin, paris] = await startHubs("berlin", "paris");
    const card = await new DefaultAgentCardResolver().resolve(paris.url);
    expect(card.capabilities?.extensions).toMatchObject([
      { uri: "agent-bus-hub", params: { hub_id: "paris", key: paris.key } },
    ]);
    const [atBerlin, atParis] = [commandOn(berlin.home).agentbus, commandOn(paris.home).agentbus];
    const shown = fingerprint(paris.key);
    expect(await atParis("hub key")).toMatchObject({
      stdout: `${paris.key}\n`,
      stderr: expect.stringContaining(shown),
    });

    const unconfirmed = await atBerlin(["hub", "add", paris.url]);
    expect(unconfirmed).toMatchObject({ code: 2, stderr: expect.stringContaining(shown) });
    expect(await atBerlin(["hub", "add", paris.url, "--fingerprint", fingerprint(KEY)])).toMatchObject({ code: 4 });
    expect((await berlin.owner.call("list_hubs", {})).hubs).toEqual([]);

    await atBerlin(["hub", "add", paris.url, "--fingerprint", shown.toUpperCase()]);
    await linkBecomes(berlin, "paris", {
      last_error: { message: expect.stringMatching("must run `agentbus hub add` too") },
    });
    await atParis(["hub", "add", "--id", "berlin", `--key=${berlin.key}`]);
    await linkBecomes(berlin, "paris", { state: "up" });
    expect((await atBerlin("hub list")).stdout).toMatch(/^paris +up +0 /m);
    expect((await atBerlin("hub remove paris")).stdout).toBe("No linked hubs.\n");
  });

  it("makes a key with no hub running, and keeps it until it is rotated", async () => {
    const { agentbus } = commandOn(join(tempFolder(), "new"));
    const keys = [];
    for (const line of ["hub key", "hub key", "hub key --rotate", "hub key"]) keys.push((await agentbus(line)).stdout);
    expect(keys[0]).toMatch(/^[\w-]{43}\n$/);
    expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 2]);
  });
});

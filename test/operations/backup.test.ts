import { cpSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "@agentbus/client";
import { expect, onTestFinished, test } from "vitest";
import { drain, range, refusal, sendAll } from "../behaviour/steps.ts";
import { makeCertificates } from "../brokers/index.ts";
import { commandOn, hubAndCommand } from "../cli/agentbus.ts";
import { freePort } from "../support/free-port.ts";
import { HubProcess } from "../support/hub-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub } from "../support/test-hub.ts";

async function serve(home: string, token: string) {
  const hub = await HubProcess.start({ home });
  onTestFinished(() => void hub.kill());
  return createClient({ url: hub.url, token, transport: "http", env: {} });
}

test("a backup taken under load restores every message accepted before it, the tokens and the policy", async () => {
  const rules = [
    { action: "bus.send", to: "vault", effect: "deny" },
    { action: "*", effect: "allow" },
  ];
  const { hub, agentbus } = await hubAndCommand({ rules });
  const [ann, bobsToken] = [await hub.agent("ann"), await hub.token("bob")];
  const filler = "x".repeat(10_000);
  await sendAll(
    ann,
    { to: "bob" },
    range(1000).map((index) => [index, filler]),
  );
  let [accepted, sending] = [1000, true];
  const load = (async () => {
    for (; sending; accepted++) await ann.send({ to: "bob", payload: [accepted, "later"] });
  })();
  const file = join(tempFolder(), "hub.backup");
  const before = accepted;
  const made = await agentbus(["backup", file]);
  sending = false;
  await load;
  expect(made).toMatchObject({ code: 0, stdout: expect.stringContaining(file) });
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(readdirSync(join(hub.home, "backups"))).toEqual([]);

  const home = join(tempFolder(), "new");
  expect(await commandOn(home).agentbus(["restore", file])).toMatchObject({ code: 0 });
  expect(statSync(join(home, "hub.key")).mode & 0o777).toBe(0o600);
  const bob = await serve(home, bobsToken);
  const indexes = (await drain(bob)).map((payload) => (payload as number[])[0]);
  expect(indexes.length).toBeGreaterThanOrEqual(before);
  expect(indexes).toEqual(range(indexes.length));
  await expect(bob.send({ to: "vault", payload: 1 })).rejects.toMatchObject({ code: "policy_denied" });
  expect((await bob.call("status", {})).hub).toBe(hub.engine.hubId);
});

test("a restored hub starts, when its settings name a peer's certificate in the home", async () => {
  const { hub, agentbus } = await hubAndCommand();
  cpSync((await makeCertificates()).certFile, join(hub.home, "peers", "paris.pem"));
  const paris = { id: "paris", url: `https://127.0.0.1:${await freePort()}`, key: hub.engine.linkKeys.current };
  hub.writeConfig({ peers: [{ ...paris, tls: { ca: "peers/paris.pem" } }] });
  const [file, home] = [join(tempFolder(), "hub.backup"), tempFolder()];
  expect(await agentbus(["backup", file])).toMatchObject({ code: 0 });
  expect(await commandOn(home).agentbus(["restore", file])).toMatchObject({ code: 0 });
  const owner = await serve(home, hub.engine.owner.token);
  expect((await owner.call("list_hubs", {})).hubs).toMatchObject([{ id: "paris" }]);
});

test("sends are answered while a backup is being written, and a second backup must wait", async () => {
  const hub = await startTestHub();
  const bus = hub.client();
  await sendAll(
    bus,
    { to: "bob" },
    range(200).map(() => "x".repeat(200_000)),
  );
  const order: string[] = [];
  const backup = bus.call("backup", {}).then(() => order.push("backup"));
  await expect(bus.call("backup", {})).rejects.toMatchObject({ code: "conflict" });
  await bus.send({ to: "bob", payload: 1 }).then(() => order.push("send"));
  await backup;
  expect(order).toEqual(["send", "backup"]);
  expect((await bus.call("read_audit", {})).entries).toMatchObject([{ kind: "backup", by: "owner" }]);
});

test("a backup is refused to an operator who is not the owner, without room, and with nothing on disk", async () => {
  const hub = await startTestHub({ config: { limits: { disk_reserve_bytes: 2 ** 52 } } });
  const operator = await hub.agent("olga", { roles: ["operator"] });
  await expect(operator.call("backup", {})).rejects.toMatchObject(refusal("forbidden", "owner's token"));
  await expect(hub.owner.call("backup", {})).rejects.toMatchObject(refusal("unavailable", "free some space"));
  expect(readdirSync(join(hub.home, "backups"))).toEqual([]);
  const inMemory = await startTestHub({ config: { log_backend: "memory" } });
  await expect(inMemory.owner.call("backup", {})).rejects.toMatchObject(refusal("invalid_request", "is on memory"));
});

test("restore keeps off a running hub, a bad file and, unless told, an existing home", async () => {
  const { hub, agentbus } = await hubAndCommand();
  const token = await hub.token("bob");
  await hub.owner.send({ to: "bob", payload: "before" });
  const folder = tempFolder();
  await hub.restart(async () => expect((await agentbus(["backup", folder])).code).toBe(0));
  const file = join(folder, readdirSync(folder)[0] ?? "");
  await hub.owner.send({ to: "bob", payload: "after" });
  const failed = (code: number, text: string) => ({ code, stderr: expect.stringContaining(text) });
  expect(await agentbus(["backup", file])).toMatchObject(failed(6, "exists"));
  expect(await agentbus(["restore", file, "--replace"])).toMatchObject(failed(6, "another hub is running"));

  await hub.restart(async () => {
    expect(await agentbus(["restore", file])).toMatchObject(failed(6, "--replace"));
    expect(await agentbus(["restore", folder, "--replace"])).toMatchObject(failed(2, "is a folder"));
    const whole = readFileSync(file);
    for (const content of [whole.subarray(0, whole.length / 2), readFileSync(join(hub.home, "hub.db"))]) {
      writeFileSync(`${file}.bad`, content);
      expect(await agentbus(["restore", `${file}.bad`, "--replace"])).toMatchObject(failed(2, "not a sound backup"));
    }
    const { replaced } = JSON.parse((await agentbus(["restore", file, "--replace", "--json"])).stdout);
    expect(existsSync(join(replaced, "hub.db"))).toBe(true);
  });
  expect(await drain(hub.client({ token }))).toEqual(["before"]);
});

import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { tempFolder } from "../support/temp-folder.ts";
import type { TestHub } from "../support/test-hub.ts";
import { commandOn, hubAndCommand, payloadsIn } from "./agentbus.ts";

describe("token", () => {
  it("prints just a token, which acts within its rights until it is revoked", async () => {
    const { hub, agentbus } = await hubAndCommand();
    const created = await agentbus("token create alice --tenant lab --ttl 2h");
    expect(created).toEqual({ code: 0, stdout: expect.stringMatching(/^[\w-]+\.[\w-]+\.[\w-]+\n$/), stderr: "" });
    const asAlice = (args: string) =>
      commandOn(tempFolder()).agentbus(args, { env: { AGENT_BUS_URL: hub.url, AGENT_BUS_TOKEN: created.stdout } });
    expect(JSON.parse((await asAlice("call whoami")).stdout)).toMatchObject({ sub: "alice", tenant: "lab" });
    expect((await asAlice("token create mallory")).code).toBe(4);
    expect((await agentbus("token list --tenant lab")).stdout).toMatch(/alice +agent +alice,alice\/\* +in 2h/);
    expect((await agentbus("token revoke alise --tenant lab")).code).toBe(5);
    expect((await agentbus("token revoke Alice --tenant lab")).stdout).toContain("Revoked 1 token");
    expect((await asAlice("status")).code).toBe(4);
  });

  it("says so when a new token can read the mail of agents that exist", async () => {
    const { hub, agentbus } = await hubAndCommand();
    for (const name of ["dana", "dana/helper", "danaher"]) await hub.owner.as(name).register();
    expect(await agentbus("token create Dana")).toEqual({
      code: 0,
      stdout: expect.stringMatching(/^[\w.-]+\n$/),
      stderr: expect.stringMatching(/2 agents .*\(dana, dana\/helper\).*agentbus token revoke --id \S+/),
    });
    for (const harmless of ["--tenant lab", "--role metrics"]) {
      expect(await agentbus(`token create dana ${harmless}`)).toMatchObject({ code: 0, stderr: "" });
    }
  });

  it("works before any hub has run, also several at once", async () => {
    const home = join(tempFolder(), "new");
    const { agentbus, start } = commandOn(home);
    expect((await agentbus("token list")).code).toBe(3);
    expect(existsSync(home)).toBe(false);
    const [alice, bob] = await Promise.all([agentbus("token create alice"), agentbus("token create bob")]);
    const { tokens } = JSON.parse((await agentbus("token list --json")).stdout);
    await agentbus(`token revoke ${tokens.find(({ name }: { name: string }) => name === "bob").id}`);
    await start("serve --hub-id named-later").said("stdout", "listening");
    expect((await agentbus(`status --token ${alice.stdout.trim()}`)).code).toBe(0);
    expect((await agentbus(`status --token ${bob.stdout.trim()}`)).stderr).toContain("revoked");
  });
});

describe("dlq", () => {
  async function reject(hub: TestHub, payload: string) {
    const { msg_group } = await hub.owner.send({ to: "bob", payload });
    await hub.owner.as("bob").call("reject", { msg_group, reason: "cannot parse" });
  }

  it("lists, shows and redrives a dead letter", async () => {
    const { hub, agentbus } = await hubAndCommand();
    await reject(hub, "poison");
    const [, row = ""] = (await agentbus("dlq list")).stdout.split("\n");
    expect(row).toMatch(/rejected +owner +bob +.*cannot parse.* +poison/);
    const [id] = row.split(" ");
    expect((await agentbus(`dlq show ${id}`)).stdout).toMatch(/Reason: +rejected[\s\S]*\n {2}poison/);
    expect(await agentbus(`dlq redrive ${id} nothing`)).toEqual({
      code: 1,
      stdout: "Redrove 1 dead letter.\n",
      stderr: expect.stringContaining("nothing: there is no such dead letter"),
    });
    expect((await agentbus(`dlq show ${id}`)).code).toBe(5);
    expect(payloadsIn(await agentbus("receive --as bob --json"))).toEqual(["poison"]);
  });

  it("discards many only when told to, and only those of the preview", async () => {
    const { hub, agentbus } = await hubAndCommand();
    await reject(hub, "seen");
    expect((await agentbus("dlq discard --yes")).code).toBe(2);
    expect(await agentbus("dlq discard --all")).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
    const [, upTo] =
      /Would discard 1 .* --up-to (\S+)/.exec((await agentbus("dlq discard --all --dry-run")).stdout) ?? [];
    await reject(hub, "later");
    expect((await agentbus(`dlq discard --all --up-to ${upTo}`)).stdout).toBe("Discarded 1 dead letter.\n");
    expect((await hub.owner.call("read_dlq", {})).dead_letters).toMatchObject([{ message: { payload: "later" } }]);
    expect((await agentbus("dlq discard --reason rejected -y")).stdout).toBe("Discarded 1 dead letter.\n");
  });
});

it("calls any action, with long integers intact", async () => {
  const { agentbus } = await hubAndCommand();
  await agentbus("call send -", { input: '{"to": "bob", "payload": 18446744073709551615}' });
  expect((await agentbus("call receive --as bob")).stdout).toContain('"payload":18446744073709551615');
  expect((await agentbus("call")).stdout).toMatch(/^read_dlq +operator/m);
  expect(await agentbus("call rooster")).toMatchObject({ code: 2, stderr: expect.stringContaining('mean "roster"') });
  expect((await agentbus('call stats {"action":"discard","all":true}')).code).toBe(2);
});

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { createClient, findLocalHub } from "@agentbus/client";
import { DAY } from "@agentbus/protocol";
import { expect, onTestFinished, test } from "vitest";
import { eventually, payloads, range, refusal } from "../behaviour/steps.ts";
import { bridgeHome } from "../support/bridge-home.ts";
import { AGENTBUS, cleanEnvironment } from "../support/hub-process.ts";
import { overStdio } from "../support/mcp-clients.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub } from "../support/test-hub.ts";

/** A host that writes its own lines, to say what no client library will. */
function rawBridge(home: string) {
  const child = spawn(process.execPath, [AGENTBUS, "mcp", "--as", "bob"], {
    env: cleanEnvironment({ AGENT_BUS_HOME: home }),
  });
  onTestFinished(() => void child.kill());
  const replies = createInterface(child.stdout)[Symbol.asyncIterator]();
  const write = (line: string) => child.stdin.write(`${line}\r\n`);
  async function ask(line: string) {
    write(line);
    return JSON.parse((await replies.next()).value);
  }
  async function call(id: number, name: string, args = "{}") {
    const reply = await ask(
      `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`,
    );
    return reply.result.content[0].text as string;
  }
  return { child, write, ask, call };
}

test("ten bridges that start at once share one hub, which outlives them and ignores their environment", async () => {
  const { home, url } = await bridgeHome();
  const env = { AGENT_BUS_LOG_BACKEND: "memory", AGENT_BUS_PORT: "0" };
  const bridges = await Promise.all(range(10).map(() => overStdio("old", { home, env })));
  const names = await Promise.all(bridges.map(async (bridge) => (await bridge.call("bus_join")).agent_id));
  expect(new Set(names).size).toBe(10);
  await Promise.all(bridges.map(({ client }) => client.close()));
  expect(await findLocalHub(home)).toMatchObject({ url });
  const status = await createClient({ home, env: {}, transport: "http" }).call("status", {});
  expect(status).toMatchObject({ log_backend: "embedded", agents: 11, online: 1 });
  expect(readFileSync(join(home, "hub.log"), "utf8").match(/the hub is ready/g)).toHaveLength(1);
}, 120_000);

test("a hub that cannot start is reported with its own words, and is started once its config is mended", async () => {
  const { home } = await bridgeHome();
  const config = join(home, "config.yaml");
  const good = readFileSync(config);
  writeFileSync(config, "prot: 1\n");
  const bob = await overStdio("old", { home });
  expect((await bob.call("bus_join")).error.message).toMatch(/hub\.log.*"prot".*"port"/s);
  writeFileSync(config, good);
  await eventually(async () => expect(await bob.call("bus_join")).toMatchObject({ ok: true }));
});

test("the bridge acts with an agent's token, replaces it when it expires, and stays out once it is revoked", async () => {
  const hub = await startTestHub();
  const bob = await overStdio("old", { home: hub.home, env: { AGENT_BUS_AGENT: "Bob" } });
  expect(await bob.act("whoami")).toMatchObject({ sub: "bob", roles: ["agent"], agents: ["bob", "bob/*"] });
  hub.clock.advance(2 * DAY);
  const sends = await Promise.all(range(3).map((payload) => bob.call("bus_send", { to: "alice", payload })));
  expect(sends.map(({ ok }) => ok)).toEqual([true, true, true]);
  await hub.owner.call("revoke_token", { name: "bob" });
  expect((await bob.call("bus_check")).error).toEqual(refusal("unauthenticated", "revoked"));
});

test("given another hub's URL, it acts under the token's subject, and with an operator's token as a mere agent", async () => {
  const hub = await startTestHub();
  const bridgeWith = (token: string) =>
    overStdio("old", {
      home: tempFolder(),
      args: ["--as", "bob"],
      env: { AGENT_BUS_URL: hub.url, AGENT_BUS_TOKEN: token },
    });
  expect((await (await bridgeWith(await hub.token("dana"))).call("bus_join")).agent_id).toBe("dana/bob");
  expect(await (await bridgeWith(hub.engine.owner.token)).act("whoami")).toMatchObject({
    sub: "bob",
    roles: ["agent"],
  });
});

test("a result that the host cancels late comes again, and a bad line harms nothing", async () => {
  const hub = await startTestHub();
  const { call, ask, write, child } = rawBridge(hub.home);
  await call(1, "bus_send", '{"to":"bob","payload":18446744073709551615}');
  expect(await call(2, "bus_check")).toContain('"payload":18446744073709551615');
  write('{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}');
  expect((await ask("{nonsense")).error.code).toBe(-32700);
  expect(await ask('{"id":7}')).toMatchObject({ id: 7, error: { code: -32600 } });
  expect(await call(3, "bus_check")).toContain('"payload":18446744073709551615');
  expect(payloads(JSON.parse(await call(4, "bus_check")))).toEqual([]);
  child.stdin.end();
  expect(await once(child, "exit")).toEqual([0, null]);
});

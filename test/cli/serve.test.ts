import { execFile } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { createClient } from "@agentbus/client";
import { lockHome } from "@agentbus/storage";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { describe, expect, it, onTestFinished } from "vitest";
import { describeWith } from "../brokers/describe-with.ts";
import { startRedis } from "../brokers/index.ts";
import { freePort } from "../support/free-port.ts";
import { AGENTBUS, cleanEnvironment } from "../support/hub-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { commandOn, hubAndCommand, payloadsIn, type RunOptions } from "./agentbus.ts";

async function serve(home: string, flags: string[] = [], options?: RunOptions) {
  const hub = commandOn(home).start(["serve", ...flags], options);
  return { ...hub, welcome: await hub.said("stdout", "receive --as bob") };
}

describe("serve", () => {
  it("prints commands that work in a shell, whatever the home is called", async () => {
    const { welcome } = await serve(join(tempFolder(), "a hub's $home"));
    const example = welcome.trimEnd().split("\n").slice(-3).join("\n");
    const { stdout } = await promisify(execFile)("sh", ["-ec", example], { env: cleanEnvironment(), cwd: "/" });
    expect(stdout).toMatch(/alice → bob.*\n {2}hi\n$/);
    expect(welcome).not.toContain("eyJ");
  });

  it("prints a command that an MCP host can run", async () => {
    const home = join(tempFolder(), "a home");
    const [, line] = /stdio server\n(.*)/.exec((await serve(home)).welcome) ?? [];
    const host = new Client({ name: "host", version: "1" });
    await host.connect(new StdioClientTransport({ command: "sh", args: ["-c", `exec ${line}`], cwd: tempFolder() }));
    await host.callTool({ name: "bus_send", arguments: { to: "bob", payload: "hi" } }).finally(() => host.close());
    expect(payloadsIn(await commandOn(home).agentbus("receive --as bob --json"))).toEqual(["hi"]);
  });

  it("calls itself agentbus once the PATH leads to it", async () => {
    const home = tempFolder();
    mkdirSync(join(home, "bin"));
    symlinkSync(AGENTBUS, join(home, "bin/agentbus"));
    const { welcome } = await serve(home, [], { env: { PATH: join(home, "bin") + delimiter + process.env.PATH } });
    expect(welcome).toContain(`\n  agentbus mcp --home ${home}\n`);
  });

  it("is named by its flag's id when its key is shown", async () => {
    const home = tempFolder();
    await serve(home, ["--hub-id", "laptop"]);
    expect(JSON.parse((await commandOn(home).agentbus("hub key --json")).stdout).id).toBe("laptop");
  });

  it.each(["SIGTERM", "SIGINT"] as const)("answers a waiting call on %s, and exits with 0", async (signal) => {
    const home = tempFolder();
    const { child, ended } = await serve(home);
    const bob = createClient({ home, env: {}, agent: "bob", retryMs: 0 });
    const waiting = bob.receive({ wait_ms: 60_000 });
    await bob.roster();
    child.kill(signal);
    expect((await waiting).messages).toEqual([]);
    expect((await ended).code).toBe(0);
  });

  it("exits at once on a second signal", async () => {
    const { child, ended } = await serve(tempFolder());
    // Stopped, it finds both signals waiting, so the second cannot come too late.
    for (const signal of ["SIGSTOP", "SIGINT", "SIGTERM", "SIGCONT"] as const) child.kill(signal);
    expect([130, 143]).toContain((await ended).code);
  });

  it("reloads the policy on SIGHUP, and keeps running", async () => {
    const home = tempFolder();
    writeFileSync(join(home, "policy.yaml"), "rules: [{ action: '*', effect: deny }]");
    const { child, said } = await serve(home, ["--policy", join(home, "policy.yaml")]);
    child.kill("SIGHUP");
    await said("stderr", "reloaded the policy");
    expect((await commandOn(home).agentbus("send bob hi")).code).toBe(4);
  });

  it("says in one line why it cannot start", async () => {
    const { hub } = await hubAndCommand();
    const broker = `127.0.0.1:${await freePort()}`;
    const failures: [string, number, RegExp, Record<string, string>?][] = [
      [`--home ${hub.home}`, 6, /another hub is running/],
      [`--port ${new URL(hub.url).port}`, 2, /cannot listen on .*EADDRINUSE/],
      ["--log-backend kafak", 2, /--log-backend.*did you mean "kafka"/],
      ["--port 0", 3, new RegExp(`BusLogUnavailable.*${broker}`), { AGENT_BUS_NATS_URL: `nats://${broker}` }],
    ];
    for (const [flags, code, message, env] of failures) {
      const result = await commandOn(tempFolder()).agentbus(`serve ${flags}`, { env });
      expect(result).toEqual({ code, stdout: "", stderr: expect.stringMatching(message) });
      expect(result.stderr).toMatch(/^agentbus: .*\n$/);
    }
  });
});

describe("stop", () => {
  it("returns once the home is free, and may be repeated", async () => {
    const home = tempFolder();
    const { agentbus } = commandOn(home);
    const { ended } = await serve(home);
    expect(await agentbus("stop --json")).toMatchObject({ code: 0, stdout: '{"ok":true,"stopped":true}\n' });
    expect(existsSync(join(home, "hub.json"))).toBe(false);
    expect((await ended).code).toBe(0);
    expect(await agentbus("stop --json")).toMatchObject({ code: 0, stdout: '{"ok":true,"stopped":false}\n' });
  });

  it.runIf(process.platform === "linux")("fails for a hub that hangs, and names its process", async () => {
    const home = tempFolder();
    const { agentbus } = commandOn(home);
    const { child, ended } = await serve(home);
    child.kill("SIGSTOP");
    const remedy = expect.stringContaining(`kill -9 ${child.pid}`);
    expect(await agentbus("stop --timeout 100ms")).toEqual({ code: 8, stdout: "", stderr: remedy });
    child.kill("SIGKILL");
    await ended;
    expect(await agentbus("stop")).toMatchObject({ code: 0, stdout: expect.stringContaining("No hub runs") });
  });

  it("fails while something else holds the home, and leaves that running", async () => {
    const home = tempFolder();
    onTestFinished(lockHome(home));
    expect(await commandOn(home).agentbus("stop")).toMatchObject({ code: 6, stderr: expect.stringContaining(home) });
  });
});

describeWith("redis", "migrate", () => {
  it("moves a stopped hub's mail to another backend, and refuses while it runs", async () => {
    const redis = await startRedis();
    onTestFinished(() => redis.stop());
    const home = tempFolder();
    const { agentbus } = commandOn(home);
    const { env } = redis;
    await serve(home);
    await agentbus("send bob moved");
    expect((await agentbus("migrate --to redis", { env })).code).toBe(6);
    await agentbus("stop");
    expect((await agentbus("migrate --to reddis", { env })).stderr).toContain('did you mean "redis"');
    expect(await agentbus("migrate --to redis", { env })).toEqual({
      code: 0,
      stdout: expect.stringContaining("Moved 1 unread message from embedded to redis"),
      stderr: expect.stringContaining("Copied 0 of 1"),
    });
    expect((await serve(home, [], { env })).welcome).toContain("redis backend");
    expect(payloadsIn(await agentbus("receive --as bob --json"))).toEqual(["moved"]);
  });
});

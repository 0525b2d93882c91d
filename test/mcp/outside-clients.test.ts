import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { payloads } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { programPath } from "../brokers/programs.ts";
import { cleanEnvironment } from "../support/hub-process.ts";
import { overStdio } from "../support/mcp-clients.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub } from "../support/test-hub.ts";

const run = promisify(execFile);

/** The conformance suite sends no token, so this adds one and changes nothing else. */
async function withToken(url: string, token: string) {
  const proxy = createServer((incoming, outgoing) => {
    const headers = { ...incoming.headers, authorization: `Bearer ${token}` };
    const upstream = request(url + incoming.url, { method: incoming.method, headers }, (response) => {
      response.pipe(outgoing.writeHead(response.statusCode as number, response.headers));
    });
    incoming.pipe(upstream.on("error", () => outgoing.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}

describeWith("mcp", "the MCP project's own programs", () => {
  test.each(["server-initialize", "ping", "tools-list", "dns-rebinding-protection", "http-header-validation"])(
    "the conformance scenario %s passes",
    async (scenario) => {
      const hub = await startTestHub({ realTime: true });
      const url = `${await withToken(hub.url, await hub.token("suite"))}/mcp`;
      const args = [programPath("mcp", "bin/conformance"), "server", "--url", url, "--scenario", scenario];
      const { stdout } = await run(programPath("mcp", "bin/node"), args, { cwd: tempFolder() }).catch((error) => error);
      expect(stdout).toMatch(/Passed: ([1-9]\d*)\/\1, 0 failed/);
    },
  );

  test("the documented Python agent has a conversation with the TypeScript client", async () => {
    const hub = await startTestHub();
    const env = cleanEnvironment({
      AGENT_BUS_URL: hub.url,
      AGENT_BUS_TOKEN: await hub.token("shouter"),
      NO_PROXY: "*",
    });
    const example = fileURLToPath(new URL("../../docs/agents/example.py", import.meta.url));
    const python = run(programPath("mcp", "bin/python"), [example], { env, timeout: 50_000 });
    const alice = await overStdio("current", { home: hub.home });
    const ask = (payload: string) =>
      Promise.race([alice.call("bus_send", { to: "shouter", payload, wait_ms: 50_000 }), python]);
    expect(payloads(await ask("héllo"))).toEqual(["HÉLLO"]);
    expect((await ask("x".repeat(30_000))).messages).toMatchObject([{ sender: "shouter", payload_bytes: 30_002 }]);
    await alice.call("bus_send", { to: "shouter", payload: "stop" });
    await python;
    expect((await hub.owner.as("shouter").call("peek", {})).unread).toBe(0);
  });
});

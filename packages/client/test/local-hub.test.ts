import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { type ConnectOptions, connect, createClient, NoLocalHub } from "@agentbus/client";
import { describe, expect, it, onTestFinished } from "vitest";
import { makeCertificates } from "../../../test/brokers/certificates.ts";
import { freePort } from "../../../test/support/free-port.ts";
import { startTestHub, type TestHub } from "../../../test/support/test-hub.ts";

/** Some other program, which answers as a hub would and keeps the headers that it is sent. */
async function otherServer(port: number) {
  const heard: string[] = [];
  const server = createServer((request, response) => {
    heard.push(request.rawHeaders.join());
    response.end(JSON.stringify({ ok: true, proof: "0".repeat(64), pid: process.pid }));
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return heard;
}

/** Stops the hub, leaving its address behind as a killed one does, and puts another server on its port. */
async function replace(hub: TestHub) {
  const address = readFileSync(join(hub.home, "hub.json"));
  await hub.stop();
  writeFileSync(join(hub.home, "hub.json"), address);
  return otherServer(Number(new URL(hub.url).port));
}

describe.each(["stream", "http"] as const)("over %s", (transport) => {
  function clientOn({ home }: TestHub, options: ConnectOptions = {}) {
    const bus = createClient({ home, transport, env: {}, retryMs: 0, ...options });
    onTestFinished(() => bus.close());
    return bus;
  }

  it("the owner token is not shown to another server on the home's port", async () => {
    const hub = await startTestHub();
    const heard = await replace(hub);
    await expect(clientOn(hub).roster()).rejects.toBeInstanceOf(NoLocalHub);
    await expect(clientOn(hub, { url: hub.url }).roster()).rejects.toBeInstanceOf(NoLocalHub);
    expect(heard).toHaveLength(2);
    expect(heard.join()).not.toContain(hub.engine.owner.token);
  });

  it("nor by a client that had reached the real hub before", async () => {
    const hub = await startTestHub();
    const bus = clientOn(hub, { retryMs: 200 });
    await bus.roster();
    const heard = await replace(hub);
    // By the time that another client has failed, the closed connection has left the pool that they share.
    await clientOn(hub, { retryMs: 50 })
      .roster()
      .catch(() => {});
    await bus.roster().catch(() => {});
    expect(heard).not.toEqual([]);
    expect(heard.join()).not.toContain(hub.engine.owner.token);
  });

  it("another URL needs a token of its own, and is not contacted without", async () => {
    const hub = await startTestHub();
    const port = await freePort();
    const heard = await otherServer(port);
    const bus = clientOn(hub, { env: { AGENT_BUS_URL: `http://127.0.0.1:${port}` } });
    await expect(bus.roster()).rejects.toMatchObject({ code: "unauthenticated" });
    expect(heard).toEqual([]);
  });

  it("a TLS hub is found through its home, and by URL only with its authority", async () => {
    const { certFile, keyFile, ca } = await makeCertificates();
    const hub = await startTestHub({ config: { tls: { cert: certFile, key: keyFile } } });
    expect(hub.url).toMatch(/^https:/);
    expect((await clientOn(hub).call("whoami", {})).sub).toBe("owner");
    const byUrl = { url: hub.url, token: hub.engine.owner.token, transport, env: {} };
    await expect(connect(byUrl)).rejects.toThrow(/certificate/);
    await (await connect({ ...byUrl, ca })).close();
  });
});

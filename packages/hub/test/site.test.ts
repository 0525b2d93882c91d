import { once } from "node:events";
import { request } from "node:http";
import { describe, expect, test } from "vitest";
import { drain, reached, refusal } from "../../../test/behaviour/steps.ts";
import { makeCertificates } from "../../../test/brokers/index.ts";
import { startTestHub, type TestHub } from "../../../test/support/test-hub.ts";

const UPGRADE = {
  connection: "upgrade",
  upgrade: "websocket",
  "sec-websocket-version": "13",
  "sec-websocket-key": "a".repeat(22).concat("=="),
};

/** Whether the hub, on its loopback port, serves a call, a probe and a stream that come with these headers. */
async function serves(hub: TestHub, given: Record<string, string>) {
  const headers = { authorization: `Bearer ${hub.engine.owner.token}`, ...given };
  async function isServed(path: string, more: object = {}, body?: string) {
    const outgoing = request(hub.url + path, {
      agent: false,
      method: body && "POST",
      headers: { ...headers, ...more },
    });
    outgoing.end(body);
    const [response] = await Promise.race([once(outgoing, "response"), once(outgoing, "upgrade")]);
    response.socket.destroy();
    expect([101, 200, 403]).toContain(response.statusCode);
    return response.statusCode !== 403;
  }
  const all = [
    isServed("/graph/bus", {}, '{"action":"whoami"}'),
    isServed("/healthz"),
    isServed("/graph/bus/stream", UPGRADE),
  ];
  const verdicts = new Set(await Promise.all(all));
  expect(verdicts.size).toBe(1);
  return verdicts.has(true);
}

test("a hub answers to loopback, its public URL and its allowed hosts, and to no other name", async () => {
  const hub = await startTestHub({ config: { public_url: "https://Bus.example.org", allowed_hosts: ["*.Lab.test"] } });
  for (const host of ["localhost:1", "LOCALHOST", "[::1]:7600", "bus.example.org", "a.lab.test:7600"]) {
    expect(await serves(hub, { host }), host).toBe(true);
  }
  for (const host of ["evil.test", "localhost.evil.test", "127.0.0.1.evil.test", "a.lab.test.evil.test", "lab.test"]) {
    expect(await serves(hub, { host }), host).toBe(false);
  }
});

test("only the hub's own pages may call it, whatever token they hold", async () => {
  const hub = await startTestHub({ config: { public_url: "https://bus.example.org/prefix" } });
  for (const origin of [hub.url, "https://bus.example.org"]) expect(await serves(hub, { origin }), origin).toBe(true);
  for (const origin of ["https://evil.test", "null", "http://127.0.0.1:1", "http://bus.example.org"]) {
    expect(await serves(hub, { origin }), origin).toBe(false);
  }
});

describe("with TLS", async () => {
  const { ca, caFile, certFile, keyFile } = await makeCertificates();

  test("clients that trust the certificate are served, and no others, nor plain HTTP", async () => {
    const hub = await startTestHub({ config: { tls: { cert: certFile, key: keyFile } } });
    expect(hub.url).toMatch(/^https:/);
    await hub.client({ ca, transport: "http" }).send({ to: "bob", payload: 1 });
    expect(await drain(hub.client({ ca, agent: "bob" }))).toEqual([1]);
    await expect(reached(hub.client())).rejects.toMatchObject(refusal("unavailable", "certificate"));
    await expect(reached(hub.client({ url: hub.url.replace("https", "http") }))).rejects.toMatchObject(
      refusal("unavailable"),
    );
  });

  test("a key that is missing, or not the certificate's, stops the start", async () => {
    for (const tls of [
      { cert: certFile, key: "missing.pem" },
      { cert: caFile, key: keyFile },
    ]) {
      await expect(startTestHub({ config: { tls } })).rejects.toThrow(/tls.cert and tls.key must be/);
    }
  });
});

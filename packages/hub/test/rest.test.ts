import { execFile } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { promisify } from "node:util";
import { DEFAULT_LIMITS, KIB, MIB } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { drain, payloads, range, refusal } from "../../../test/behaviour/steps.ts";
import { startTestHub } from "../../../test/support/test-hub.ts";

const toBob = (payload: unknown, more = {}) => ({ action: "send", to: "bob", payload, ...more });

test.each([
  ["as a form", []],
  ["with no content type", ["-H", "Content-Type:"]],
  ["in chunks", ["-H", "Transfer-Encoding: chunked"]],
  ["after asking to continue", ["-H", "Expect: 100-continue"]],
  // Java's HttpClient makes this offer by default.
  ["with an offer of HTTP/2", ["-H", "Connection: Upgrade", "-H", "Upgrade: h2c"]],
])("JSON that curl -d sends %s works", async (_, flags) => {
  const hub = await startTestHub();
  const body = JSON.stringify(toBob("a+b=c&d %20 é"));
  const authorization = `Authorization: Bearer ${await hub.token("alice")}`;
  const args = ["-sS", "--noproxy", "*", ...flags, "-H", authorization, "-d", body, `${hub.url}/graph/bus`];
  expect(JSON.parse((await promisify(execFile)("curl", args)).stdout)).toMatchObject({ ok: true });
  expect(await drain(hub.owner.as("bob"))).toEqual(["a+b=c&d %20 é"]);
});

test("a batch runs in order, and a refusal in it stops no other action", async () => {
  const hub = await startTestHub();
  const receive = { action: "receive", agent_id: "bob" };
  const subscribe = { action: "subscribe", agent_id: "bob", topic: "news" };
  const news = { action: "send", topic: "news", payload: 3 };
  const { status, json } = await hub.post([
    receive,
    toBob(1),
    toBob(0, { to: "" }),
    toBob(2),
    7,
    subscribe,
    news,
    receive,
  ]);
  expect(status).toBe(200);
  expect(json.map(({ ok }: { ok: boolean }) => ok)).toEqual([true, true, false, true, false, true, true, true]);
  expect([payloads(json[0]), payloads(json[7])]).toEqual([[], [1, 2, 3]]);
  expect((await hub.post([])).json).toEqual([]);
});

test("a batch of 1,000 is answered whole, however long its replies", async () => {
  const hub = await startTestHub();
  const sent = await hub.post(range(1000).map((n) => toBob(n)));
  expect(new Set(sent.json.map(({ msg_group }: { msg_group: string }) => msg_group)).size).toBe(1000);
  const { json } = await hub.post(Array(20).fill({ action: "receive", agent_id: "bob" }));
  expect(json.map(payloads)).toEqual(Array(20).fill(range(500)));
});

test("each refusal has its status, and one that will pass says when", async () => {
  const hub = await startTestHub({
    config: { limits: { mailbox_messages: 1 } },
    rules: [
      { action: "bus.send", to: "carol", effect: "deny" },
      { action: "bus.send", topic: "slow", effect: "allow", rate: "1/min" },
      { action: "*", effect: "allow" },
    ],
  });
  const slow = { action: "send", topic: "slow", payload: 1 };
  const { msg_group } = (await hub.post(toBob(1, { idempotency_key: "k" }))).json;
  await hub.post(slow);
  const cases: [body: object | string, status: number, code: string, retryAfter?: string][] = [
    ["", 400, "invalid_request"],
    [{ action: "ack", cursor: "mine" }, 400, "invalid_cursor"],
    [toBob(1, { to: "bob@paris" }), 400, "not_commons"],
    [toBob(1, { agent_id: "agentbus" }), 403, "forbidden"],
    [toBob(1, { to: "carol" }), 403, "policy_denied"],
    [{ action: "read", agent_id: "eve", msg_group }, 404, "not_found"],
    [toBob(1, { to: "bob@paris", scope: "commons" }), 404, "unknown_hub"],
    [toBob(2, { idempotency_key: "k" }), 409, "conflict"],
    [toBob("x".repeat(MIB)), 413, "too_large"],
    [toBob(2), 429, "mailbox_full", "1"],
    [slow, 429, "rate_limited", "60"],
  ];
  for (const [body, ...expected] of cases) {
    const { status, json, headers } = await hub.post(body);
    expect([status, json.error.code, ...[headers.get("retry-after") ?? []].flat()]).toEqual(expected);
  }
  await hub.engine.drain();
  expect(await hub.post(toBob(3))).toMatchObject({ status: 503, json: { error: { code: "unavailable" } } });
});

test("a request may have 8 MiB, and not a byte more", async () => {
  const hub = await startTestHub();
  const body = JSON.stringify(toBob(1)).padEnd(DEFAULT_LIMITS.request_bytes);
  expect((await hub.post(body)).status).toBe(200);
  const { json } = await hub.post(`${body} `, { connection: "keep-alive" });
  expect(json.error).toMatchObject(refusal("too_large", "8388608 bytes"));
});

test.each([
  ["declares a terabyte", { "content-length": String(2 ** 40) }],
  ["never ends", {}],
])("a request that %s is refused before its end", async (_, length) => {
  const hub = await startTestHub({ config: { limits: { request_bytes: "64 KiB" } } });
  const headers = { authorization: `Bearer ${hub.engine.owner.token}`, ...length };
  const endless = request(`${hub.url}/graph/bus`, { method: "POST", headers }).on("error", () => {});
  endless.write(" ".repeat(65 * KIB));
  const [response] = await once(endless, "response");
  endless.destroy();
  expect(response.statusCode).toBe(413);
});

test("a wrong path or method says where to go", async () => {
  const hub = await startTestHub();
  for (const path of ["/graph/bus", "/graph", "/%zz"]) {
    const response = await fetch(hub.url + path, { headers: { connection: "close" } });
    expect(await response.json()).toMatchObject({ error: refusal("not_found", "POST an action to /graph/bus") });
  }
});

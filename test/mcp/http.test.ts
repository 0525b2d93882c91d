import { request } from "node:http";
import { expect, test } from "vitest";
import { payloads, range, refusal, sendAll } from "../behaviour/steps.ts";
import { overHttp } from "../support/mcp-clients.ts";
import { startTestHub, type TestHub } from "../support/test-hub.ts";

const toolCall = (name: string, args: string) =>
  `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`;

function post(hub: TestHub, body: string, more: Record<string, string> = {}) {
  const headers = {
    authorization: `Bearer ${hub.engine.owner.token}`,
    accept: "application/json, text/event-stream",
    "content-type": "application/json",
    ...more,
  };
  return new Promise<{ status?: number; text: string }>((resolve, reject) => {
    request(`${hub.url}/mcp`, { method: "POST", headers, agent: false }, async (response) => {
      resolve({ status: response.statusCode, text: Buffer.concat(await response.toArray()).toString() });
    })
      .on("error", reject)
      .end(body);
  });
}

test("a request without a token, from another site, too large or malformed is refused and stores nothing", async () => {
  const hub = await startTestHub({ config: { limits: { request_bytes: 4096 } } });
  const send = toolCall("bus_send", '{"to":"bob","payload":1}');
  expect((await post(hub, send, { authorization: "" })).status).toBe(401);
  expect((await post(hub, send, { host: "elsewhere.example" })).status).toBe(403);
  expect((await post(hub, send, { origin: "https://elsewhere.example" })).status).toBe(403);
  expect((await post(hub, send, { "content-type": "text/plain" })).status).toBe(415);
  expect((await post(hub, send, { "mcp-protocol-version": "1999-01-01" })).status).toBe(400);
  expect((await post(hub, send.padEnd(5000))).status).toBe(413);
  expect(await post(hub, send.slice(0, -1))).toEqual({ status: 400, text: expect.stringContaining("malformed") });
  expect((await post(hub, "null")).status).toBe(400);
  const deep = toolCall("bus_send", `{"to":"bob","payload":${"[".repeat(100)}${"]".repeat(100)}}`);
  expect((await post(hub, deep)).text).toContain("too_large");
  expect((await hub.owner.as("bob").receive()).messages).toEqual([]);
});

test("64-bit integers survive a call on its own and in a batch", async () => {
  const hub = await startTestHub();
  await post(hub, toolCall("bus_send", '{"to":"bob","payload":18446744073709551615}'));
  await post(
    hub,
    `[${toolCall("graph_bus", '{"action":"send","params":{"to":"bob","payload":[-9007199254740993]}}')}]`,
  );
  expect(payloads(await hub.owner.as("bob").receive())).toEqual([18446744073709551615n, [-9007199254740993n]]);
});

test("bus_join gives a name under the token's subject, and each bus_check states the next call", async () => {
  const hub = await startTestHub();
  const team = await overHttp("current", hub.url, await hub.token("team"));
  const { agent_id } = await team.call("bus_join", { name: "Reviewer" });
  expect(agent_id).toBe("team/reviewer");
  await hub.owner.send({ to: agent_id, payload: "hi" });
  const { cursor, next_step } = await team.call("bus_check", { agent_id });
  expect(next_step).toContain(`bus_check with since=${cursor}, agent_id=team/reviewer`);
  expect((await team.call("bus_check", { since: cursor })).error).toEqual(refusal("invalid_cursor"));
  expect((await team.call("bus_check", { agent_id, since: cursor })).messages).toEqual([]);
});

test("graph_bus gives an operator's token its actions, and a long reply in outline or in pages", async () => {
  const hub = await startTestHub();
  const operator = await overHttp("current", hub.url, await hub.token("ops", { roles: ["operator"] }));
  expect((await operator.act("list_tokens")).tokens).toMatchObject([{ name: "ops" }]);
  const sent = range(20).map((index) => `${index}`.padEnd(3000, '"'));
  await sendAll(hub.client(), { topic: "logs" }, sent);
  const outline = await operator.text("graph_bus", { action: "history" });
  expect(outline.length).toBeLessThanOrEqual(10_000);
  expect(JSON.parse(outline)).toMatchObject({ cut: true, next_step: expect.stringContaining("page_offset=0") });
  let whole = "";
  for (let page_offset = 0; !Number.isNaN(page_offset); ) {
    const { page, next_step } = await operator.act("history", { page_offset });
    [whole, page_offset] = [whole + page, Number(/page_offset=(\d+)/.exec(next_step)?.[1])];
  }
  expect(payloads(JSON.parse(whole))).toEqual(sent);
});

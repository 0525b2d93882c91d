import { ACTIONS } from "@agentbus/protocol/actions";
import { Validator } from "@seriousme/openapi-schema-validator";
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { startTestHub } from "../../../test/support/test-hub.ts";

async function described() {
  const hub = await startTestHub();
  const document = await (await fetch(`${hub.url}/openapi.json`, { headers: { connection: "close" } })).json();
  const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(document, "api");
  const faultsAt = (pointer: string, value: unknown) => (ajv.validate(`api#/${pointer}`, value) ? [] : ajv.errors);
  const faults = (schema: string, value: unknown) => faultsAt(`components/schemas/${schema}`, value);
  return { hub, document, faults, faultsAt };
}

test("the document needs no token, is valid OpenAPI 3.1, and has every action", async () => {
  const { document } = await described();
  expect(await new Validator().validate(document)).toEqual({ valid: true });
  expect(document.components.schemas.Call.oneOf).toHaveLength(Object.keys(ACTIONS).length);
});

test("real calls and their replies fit it", async () => {
  const { hub, faults } = await described();
  async function call(action: string, input: object = {}) {
    const { json } = await hub.post({ action, ...input });
    expect([faults("Call", { action, ...input }), faults(`${action}_reply`, json)], action).toEqual([[], []]);
    return json;
  }
  const bob = { agent_id: "bob" };
  await call("register", { ...bob, provider: "any", capabilities: ["review"], summary: "reading" });
  await call("heartbeat", { ...bob, status: "busy", load: 0.5 });
  await call("send", { topic: "news", payload: null });
  await call("subscribe", { ...bob, topic: "news", replay_recent: true });
  await call("send", { to: "bobb", payload: [1] });
  const { msg_group } = await call("send", { to: "bob", payload: { a: 1 }, meta: { b: 2 }, quiet: true });
  await call("send", { ...bob, to: "owner", reply_to: msg_group, payload: "yes", idempotency_key: "k" });
  await call("peek", { reply_to: msg_group });
  const { cursor } = await call("receive", { ...bob, since: 0 });
  await call("read", { msg_group });
  await call("read", { msg_group, max_bytes: 4 });
  await call("trace", { msg_group });
  await call("reject", { ...bob, msg_group, reason: "no" });
  for (const action of ["trace", "read_dlq"]) await call(action, action === "trace" ? { msg_group } : {});
  await call("discard", { all: true, dry_run: true });
  await call("redrive", { all: true });
  await call("ack", { ...bob, cursor });
  const { info } = await call("create_token", { name: "alice", ttl: "1h" });
  await call("revoke_token", { id: info.id });
  for (const action of ["history", "roster", "status", "stats", "list_tokens", "whoami", "leave"]) await call(action);
  await call("unsubscribe", { ...bob, topic: "news" });
});

test("a call that the hub refuses as invalid does not fit it, and the refusal does", async () => {
  const { hub, faults } = await described();
  for (const call of [{ action: "send", to: "bob" }, { action: "status", verbose: true }, { action: "none" }]) {
    expect(faults("Call", call)).not.toEqual([]);
    expect(faults("Failure", (await hub.post(call)).json)).toEqual([]);
  }
});

test("the gateways' requests and replies fit it, refusals included", async () => {
  const { hub, document, faultsAt } = await described();
  const authorization = `Bearer ${await hub.token("ci")}`;
  async function post(path: string, type: string, body: object, given: object = {}) {
    const headers = { authorization, "content-type": type, "a2a-version": "1.0", connection: "close", ...given };
    const response = await fetch(hub.url + path, { method: "POST", headers, body: JSON.stringify(body) });
    const schema = (part: string, media: string) =>
      `paths/~1${path.slice(1)}/post/${part}/content/${media.replace("/", "~1")}/schema`;
    expect(faultsAt(schema("requestBody", type), body)).toEqual([]);
    expect(faultsAt(schema(`responses/${response.status}`, "application/json"), await response.json())).toEqual([]);
    return response.status;
  }
  const event = { specversion: "1.0", id: "1", source: "/ci", type: "builds.done", data: "go" };
  const task = { ...event, id: "2", type: "swarm.dev.cluster.coder.review.pending" };
  const message = { messageId: "m", role: "ROLE_USER", parts: [{ text: "go" }] };
  const params = { message, configuration: { returnImmediately: true } };
  const request = { jsonrpc: "2.0", id: 1, method: "SendMessage", params };
  expect([
    await post("/events", "application/cloudevents+json", event),
    await post("/events", "application/cloudevents-batch+json", [event, task]),
    await post("/events", "application/cloudevents-batch+json", [task, { ...event, data: "other" }]),
    await post("/a2a", "application/json", request),
    await post("/a2a", "application/json", { ...request, method: "GetTask", params: { id: "none" } }),
    await post("/a2a", "application/json", request, { authorization: "" }),
  ]).toEqual([200, 200, 409, 200, 200, 401]);
  expect(document.paths["/events"].get.parameters).toMatchObject([{ name: "topic", required: false }]);
});

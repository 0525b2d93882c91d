import { AgentCard, ListTasksRequest, SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { TaskNotCancelableError, TaskNotFoundError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import { describe, expect, it } from "vitest";
import { startTestHub, type TestHubOptions } from "../support/test-hub.ts";
import { BIG, reader, TASK } from "./streams.ts";

const message = (more: object = {}) => ({
  messageId: crypto.randomUUID(),
  role: "ROLE_USER",
  parts: [{ text: "Review" }],
  ...more,
});
const request = (more?: object, rest: object = {}) => SendMessageRequest.fromJSON({ message: message(more), ...rest });
const atOnce = (more?: object) => request(more, { configuration: { returnImmediately: true } });
const about = (id: string) => ({ id, tenant: "", metadata: undefined });
const json = (task: unknown) => Task.toJSON(task as Task);

async function start(options?: TestHubOptions) {
  const hub = await startTestHub(options);
  const token = await hub.token("outsider", { roles: ["a2a"] });
  const worker = await hub.agent("coder");

  /** The SDK's client, which finds its way from the agent card. */
  function client(bearer = token) {
    const fetchImpl: typeof fetch = (url, init) =>
      fetch(url, { ...init, headers: { ...init?.headers, authorization: `Bearer ${bearer}`, connection: "close" } });
    return new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl })] }).createFromUrl(hub.url);
  }
  async function post(body: string | object, headers: object = {}) {
    const response = await fetch(`${hub.url}/a2a`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "a2a-version": "1.0", ...headers },
      body: typeof body === "string" ? body : JSON.stringify({ jsonrpc: "2.0", id: 1, ...body }),
    });
    return { status: response.status, text: await response.text() };
  }
  async function claim() {
    const { task, lease = "" } = await worker.call("claim", { topic: "swarm.>", wait_ms: 10_000 });
    return { task, held: { task_id: task?.task_id ?? "", lease } };
  }
  return { hub, token, worker, client, post, claim, a2a: await client() };
}

describe("A2A", () => {
  it("is described by a card that needs no token and that the SDK reads whole", async () => {
    const hub = await startTestHub({ config: { public_url: "https://bus.example.org/hub" } });
    const card = await (await fetch(`${hub.url}/.well-known/agent-card.json`)).json();
    expect(AgentCard.toJSON(AgentCard.fromJSON(card))).toMatchObject({
      supportedInterfaces: [
        { url: "https://bus.example.org/hub/a2a", protocolBinding: "JSONRPC", protocolVersion: "1.0" },
      ],
      capabilities: { streaming: true, extensions: [{ uri: "agent-bus-hub" }] },
      securitySchemes: { token: { httpAuthSecurityScheme: { scheme: "Bearer" } } },
    });
  });

  it("makes a task of a message, and answers with its result", async () => {
    const { a2a, worker, claim } = await start();
    const file = { url: "https://git.example.org/7.diff", mediaType: "text/x-diff" };
    const parts = [{ text: "Review" }, { data: { pr: 7, notes: "x".repeat(300_000) } }, file];
    const metadata = { topic: `${TASK}.pending`, priority: "high", agent_id: "outsider/x", span: 1 };
    const answer = a2a.sendMessage(request({ parts, contextId: "T-1" }, { metadata }));
    const { task, held } = await claim();
    expect(task).toMatchObject({ dispatcher: "outsider", topic: metadata.topic, priority: "high", ticket_id: "T-1" });
    expect(task).toMatchObject({ instruction: "Review", context: { pr: 7 }, artifacts: [file] });
    await worker.call("complete", { ...held, output: { verdict: "ship" }, metrics: { tokens: 5 } });
    expect(json(await answer)).toMatchObject({
      id: held.task_id,
      contextId: "T-1",
      status: { state: "TASK_STATE_COMPLETED" },
      artifacts: [{ parts: [{ data: { verdict: "ship" } }], metadata: { metrics: { tokens: 5 } } }],
    });
  });

  it("streams progress, a retry and the result, even where the policy allows no subscribing", async () => {
    const rules = [
      { action: "bus.subscribe", effect: "deny" },
      { action: "*", effect: "allow" },
    ];
    const { hub, a2a, worker, claim } = await start({ rules });
    const read = reader(a2a.sendMessageStream(request()));
    const next = async () => StreamResponse.toJSON(await read());
    const status = (state: string, text?: string) => ({
      statusUpdate: { status: { state: `TASK_STATE_${state}`, ...(text && { message: { parts: [{ text }] } }) } },
    });
    expect(await next()).toMatchObject({ task: { status: { state: "TASK_STATE_SUBMITTED" } } });
    const { held } = await claim();
    expect(await next()).toMatchObject(status("WORKING"));
    await worker.call("progress", { ...held, note: "half\nway" });
    expect(await next()).toMatchObject(status("WORKING", "half\nway"));
    await worker.call("fail", { ...held, error: "flaky" });
    expect(await next()).toMatchObject(status("SUBMITTED", "To be tried again after: flaky"));
    hub.clock.advance(1000);
    const second = await claim();
    expect(await next()).toMatchObject(status("WORKING"));
    await worker.call("complete", { ...second.held, output: "Fine" });
    expect(await next()).toMatchObject({
      artifactUpdate: { artifact: { parts: [{ text: "Fine" }] }, lastChunk: true },
    });
    expect(await next()).toMatchObject(status("COMPLETED"));
    expect(await read()).toBeUndefined();
  });

  it("gets, follows and cancels a task after a restart, and counts a message once", async () => {
    const { hub, a2a, worker, claim } = await start();
    const sent = atOnce();
    const { id } = (await a2a.sendMessage(sent)) as Task;
    const earlier = reader(a2a.resubscribeTask(about(id)));
    await earlier();
    await hub.restart();
    await expect(earlier()).rejects.toThrow(/stopping/);
    expect(await a2a.sendMessage(sent)).toMatchObject({ id });
    const { held } = await claim();
    const next = reader(a2a.resubscribeTask(about(id)));
    await next();
    expect(json(await a2a.cancelTask(about(id)))).toMatchObject({ status: { state: "TASK_STATE_CANCELED" } });
    expect(StreamResponse.toJSON(await next())).toMatchObject({
      statusUpdate: { status: { state: "TASK_STATE_CANCELED" } },
    });
    expect(await worker.call("progress", held)).toMatchObject({ stop: "cancelled" });
    expect(json(await a2a.getTask(about(id)))).toMatchObject({ history: [{ parts: [{ text: "Review" }] }] });
    await expect(reader(a2a.resubscribeTask(about(id)))()).rejects.toThrow(UnsupportedOperationError);
  });

  it("shows a failure and a denial for what they are", async () => {
    const { hub, a2a, worker, claim } = await start();
    const failing = a2a.sendMessage(request());
    const { held } = await claim();
    await worker.call("fail", { ...held, error: "no such PR", retry: false });
    expect(json(await failing)).toMatchObject({
      status: { state: "TASK_STATE_FAILED", message: { parts: [{ text: "no such PR" }] } },
    });
    await expect(a2a.cancelTask(about(held.task_id))).rejects.toThrow(TaskNotCancelableError);

    const waiting = (await a2a.sendMessage(
      atOnce({ metadata: { topic: "swarm.ops.local.any.wipe.pending" } }),
    )) as Task;
    expect(JSON.stringify(json(waiting))).toContain("approval");
    await hub.owner.call("deny", { id: waiting.id });
    expect(json(await a2a.getTask(about(waiting.id)))).toMatchObject({ status: { state: "TASK_STATE_REJECTED" } });
  });

  it("shows a client only its own tasks, be it an operator", async () => {
    const { hub, a2a, client } = await start();
    const ids: string[] = [];
    for (const contextId of ["a", "a", "b"]) ids.push(((await a2a.sendMessage(atOnce({ contextId }))) as Task).id);
    const [id = ""] = ids;
    for (const token of [
      await hub.token("other"),
      hub.engine.owner.token,
      await hub.token("outsider", { tenant: "t2" }),
    ]) {
      const other = await client(token);
      await expect(other.getTask(about(id))).rejects.toThrow(TaskNotFoundError);
      await expect(other.cancelTask(about(id))).rejects.toThrow(TaskNotFoundError);
      await expect(reader(other.resubscribeTask(about(id)))()).rejects.toThrow(TaskNotFoundError);
      await expect(other.sendMessage(atOnce({ taskId: id }))).rejects.toThrow(TaskNotFoundError);
      await expect(other.sendMessage(atOnce({ metadata: { parent: id } }))).rejects.toThrow(TaskNotFoundError);
      expect((await other.listTasks(ListTasksRequest.fromJSON({ contextId: "a" }))).tasks).toEqual([]);
    }
    const list = (filters: object) => a2a.listTasks(ListTasksRequest.fromJSON(filters));
    const first = await list({ pageSize: 2 });
    const second = await list({ pageToken: first.nextPageToken });
    expect([...first.tasks, ...second.tasks].map((task) => task.id)).toEqual(ids.toReversed());
    expect((await list({ contextId: "a", status: "TASK_STATE_SUBMITTED" })).tasks).toHaveLength(2);
    expect((await list({ status: "TASK_STATE_WORKING" })).tasks).toEqual([]);
  });

  it("is all that a token with the role a2a opens, under the shipped policy and until it is revoked", async () => {
    const { hub, token, worker, a2a, post } = await start();
    const { task } = await worker.call("dispatch", { objective: "Not for outsiders" });
    const bus = hub.client({ token, transport: "http" });
    const forbidden = { code: "forbidden" };
    for (const agent_id of ["outsider", "outsider/x"]) {
      await expect(bus.call("get_task", { agent_id, task_id: task.task_id })).rejects.toMatchObject(forbidden);
      await expect(bus.call("send", { agent_id, to: "coder", payload: 1 })).rejects.toMatchObject(forbidden);
      for (const action of ["list_tasks", "claim", "history", "roster", "list_locks"] as const) {
        await expect(bus.call(action, { agent_id })).rejects.toMatchObject(forbidden);
      }
    }
    const events = await fetch(`${hub.url}/events`, { headers: { authorization: `Bearer ${token}` } });
    expect(events.status).toBe(403);

    const own = (await a2a.sendMessage(atOnce())) as Task;
    const read = reader(a2a.resubscribeTask(about(own.id)));
    await read();
    await hub.owner.call("revoke_token", { name: "outsider" });
    await hub.owner.call("cancel_task", { task_id: own.id });
    await expect(read()).rejects.toThrow(/revoked/);
    expect((await post({ method: "GetTask", params: { id: own.id } })).status).toBe(401);
  });

  it("keeps large integers whole both ways, and line breaks out of a frame", async () => {
    const { hub, post, claim } = await start();
    const params = `{"message":{"messageId":"1","parts":[{"data":{\n"n":${BIG}}}]}}`;
    const stream = post(`{"jsonrpc":"2.0","id":"s","method":"SendStreamingMessage","params":${params}}`);
    const { task, held } = await claim();
    expect(task?.context).toEqual({ n: BigInt(BIG) });
    await hub.post(
      `{"action":"complete","agent_id":"coder",${JSON.stringify(held).slice(1, -1)},"output":[\r\n\n${BIG}]}`,
    );
    const { text } = await stream;
    expect(text).toMatch(/^(data: .*\n\n)+$/);
    expect(text).toContain(`"data":{ "n":${BIG}}`);
    expect(text).toContain(`"data":[   ${BIG}]`);
  });

  it("refuses what any call would be refused, and names what is wrong with a request", async () => {
    const rules = [
      { action: "bus.dispatch", topic: "prod.>", effect: "deny" },
      { action: "*", effect: "allow" },
    ];
    const { hub, post } = await start({ rules });
    const send = (more: object, rest: object = {}) => ({
      method: "SendMessage",
      params: { message: message(more), ...rest },
    });
    const denied = send({ metadata: { topic: "prod.db.cluster.any.drop.pending" } });
    const deep = JSON.stringify({ jsonrpc: "2.0", ...send({ parts: [{ data: "DEEP" }] }) }).replace(
      '"DEEP"',
      "[".repeat(5000) + "]".repeat(5000),
    );
    const cases: [body: string | object, headers: object, status: number, text: RegExp][] = [
      [send({}), { authorization: "" }, 401, /unauthenticated/],
      [send({}), { origin: "https://pages.example" }, 403, /forbidden/],
      [denied, {}, 403, /-32000.*POLICY_DENIED/],
      [{ ...denied, method: "SendStreamingMessage" }, {}, 403, /POLICY_DENIED/],
      [send({}, { tenant: "other" }), {}, 403, /FORBIDDEN/],
      [send({ parts: [{ text: "x".repeat(600_000) }] }), {}, 413, /TOO_LARGE/],
      [deep, {}, 413, /nested/],
      [send({}), { "a2a-version": "0.3" }, 200, /-32009.*A2A-Version: 1.0/],
      ["{", {}, 200, /-32700/],
      ["[]", {}, 200, /-32600/],
      [{ method: "Nothing", params: {} }, {}, 200, /-32601/],
      [send({ parts: [] }), {}, 200, /-32602.*parts/],
      [send({ parts: [{ text: { pr: 7 } }] }), {}, 200, /-32602.*part 0/],
      [send({ parts: [{ text: "Review" }, null] }), {}, 200, /-32602.*part 1/],
      [{ method: "ListTasks" }, {}, 200, /"result"/],
      [send({ messageId: "" }), {}, 200, /-32602.*messageId/],
      [send({ metadata: { priority: "urgent" } }), {}, 200, /-32602.*urgent/],
      [
        send({}, { configuration: { taskPushNotificationConfig: { url: "https://hooks.example" } } }),
        {},
        200,
        /-32003/,
      ],
      [{ method: "GetTask", params: { id: "nonsense" } }, {}, 200, /-32001/],
    ];
    for (const [body, headers, status, text] of cases) {
      expect(await post(body, headers)).toEqual({ status, text: expect.stringMatching(text) });
    }
    expect((await hub.owner.call("list_tasks", {})).tasks).toEqual([]);
  });
});

import { parseSseStream } from "@a2a-js/sdk";
import { CloudEvent, emitterFor, HTTP, Mode } from "cloudevents";
import { describe, expect, it, onTestFinished } from "vitest";
import { startTestHub, type TestHubOptions } from "../support/test-hub.ts";
import { BIG, reader, TASK } from "./streams.ts";

const STRUCTURED = { "content-type": "application/cloudevents+json" };
const BATCH = { "content-type": "application/cloudevents-batch+json" };
const BINARY = { "ce-specversion": "1.0", "ce-id": "1", "ce-source": "/ci", "ce-type": "builds.done" };

const event = (more: object = {}) => ({ specversion: "1.0", id: "1", source: "/ci", type: "builds.done", ...more });

async function start(options?: TestHubOptions) {
  const hub = await startTestHub(options);
  const authorization = `Bearer ${await hub.token("ci")}`;
  const bob = await hub.agent("bob");
  await bob.subscribe({ topic: "builds.>" });

  async function post(body: unknown, headers: object = STRUCTURED, query = "") {
    const response = await fetch(`${hub.url}/events${query}`, {
      method: "POST",
      headers: { authorization, connection: "close", ...headers },
      body: typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body),
    });
    return { status: response.status, headers: response.headers, json: JSON.parse(await response.text()) };
  }
  async function open(query: string, token = authorization) {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    return fetch(`${hub.url}/events${query}`, { headers: { authorization: token }, signal: stop.signal });
  }
  const follow = async (topic: string, token?: string) => reader(parseSseStream(await open(`?topic=${topic}`, token)));
  return { hub, bob, post, open, follow, mail: async () => (await bob.receive()).messages };
}

const parsed = (body: string) => HTTP.toEvent({ headers: STRUCTURED, body }) as CloudEvent<unknown>;

describe("POST /events", () => {
  it.each([Mode.BINARY, Mode.STRUCTURED])("carries the SDK's %s events in and out unchanged", async (mode) => {
    const { post, follow, mail } = await start();
    const next = await follow("builds.>");
    const emit = emitterFor(({ body, headers }) => post(body, headers), { mode });
    const sent = new CloudEvent({
      source: "/ci",
      type: "builds.done",
      subject: "100%",
      branch: "main",
      data: { n: 7 },
    });
    const bytes = Uint8Array.of(0, 255, 10);
    await emit(sent);
    await emit(new CloudEvent({ source: "/ci", type: "builds.log", datacontenttype: "image/png", data: bytes }));

    expect(await mail()).toMatchObject([
      { sender: "ci", topic: "builds.done", payload: { n: 7 }, meta: { cloudevent: { id: sent.id, branch: "main" } } },
      { payload: "AP8K", meta: { cloudevent: { datacontenttype: "image/png", data_base64: true } } },
    ]);
    const back = parsed((await next()).data);
    expect(back.validate()).toBe(true);
    const { id, time } = sent;
    expect(back).toMatchObject({
      id,
      time,
      source: "/ci",
      subject: "100%",
      branch: "main",
      data: { n: 7 },
      bussender: "ci",
    });
    expect([...(parsed((await next()).data).data as Uint8Array)]).toEqual([...bytes]);
  });

  it("counts a source and id once, in any mode and across a restart", async () => {
    const { hub, post, mail } = await start();
    const sent = new CloudEvent({ id: "x".repeat(1000), source: "/ci", type: "builds.done", data: { n: 1 } });
    const [binary, structured] = [HTTP.binary(sent), HTTP.structured(sent)];
    const { json } = await post(binary.body, binary.headers);
    await hub.restart();
    expect((await post(structured.body)).json).toEqual({ ...json, duplicate: true });
    expect((await post(sent.cloneWith({ data: 2 }))).json.error).toMatchObject({ code: "conflict", message: /own id/ });
    await post(sent.cloneWith({ source: "/other" }));
    expect(await mail()).toHaveLength(2);
  });

  it("keeps a batch's order, and answers for each event under a status that shows a failure", async () => {
    const { post, mail } = await start({ config: { limits: { batch: 3 } } });
    const batch = [event({ data: 1 }), event({ id: "2", type: "a b" }), event({ id: "3", data: 3 })];
    expect(await post(batch, BATCH)).toMatchObject({ status: 400, json: [{ ok: true }, { ok: false }, { ok: true }] });
    expect(await post([batch[0], batch[2]], BATCH)).toMatchObject({
      status: 200,
      json: [{ duplicate: true }, { duplicate: true }],
    });
    expect(await post([], BATCH)).toMatchObject({ status: 200, json: [] });
    expect((await post([...batch, ...batch], BATCH)).status).toBe(413);
    expect((await mail()).map(({ payload }) => payload)).toEqual([1, 3]);
  });

  it("reads bodies and headers as people send them", async () => {
    const { post, mail } = await start();
    await post("two\nlines", { ...BINARY, "content-type": "text/plain", "ce-subject": "caf%C3%A9%20au%20lait" });
    await post('{"n":1}', { ...BINARY, "ce-id": "2", "content-type": "application/x-www-form-urlencoded" });
    await post(`\ufeff${JSON.stringify(event({ id: "3" }))}\r\n`, { "content-type": "Application/CloudEvents+JSON" });
    await post("", { ...BINARY, "ce-id": "4", "ce-subject": Buffer.from("größe").toString("latin1") });
    await post("", { ...BINARY, "ce-id": "5", "ce-subject": "größe", "ce-time": "2016-12-31t23:59:60z" });
    expect(await mail()).toMatchObject([
      { payload: "two\nlines", meta: { cloudevent: { subject: "café au lait" } } },
      { payload: { n: 1 } },
      { payload: null },
      { meta: { cloudevent: { subject: "größe" } } },
      { meta: { cloudevent: { subject: "größe" } } },
    ]);
  });

  it("makes a task of a pending event, once", async () => {
    const { hub, post, follow } = await start();
    const next = await follow("swarm.>");
    const data = `{"objective":"Review","priority":null,"ticket_id":null,"context":{"pr":${BIG}}}`;
    const head = event({ type: `${TASK}.pending`, ticketid: "T-1", priority: "high" });
    const body = `${JSON.stringify(head).slice(0, -1)},"data":${data}}`;
    const { task_id } = (await post(body)).json;
    expect((await post(body)).json).toMatchObject({ task_id, duplicate: true });
    const { task } = await (await hub.agent("coder")).call("claim", {});
    expect(task).toMatchObject({
      task_id,
      dispatcher: "ci",
      ticket_id: "T-1",
      priority: "high",
      context: { pr: BigInt(BIG) },
    });
    expect(parsed((await next()).data)).toMatchObject({ type: `${TASK}.pending`, taskid: task_id, ticketid: "T-1" });
  });

  it("takes identity from the token, and passes the guards and the policy", async () => {
    const rules = [
      { action: "bus.send", topic: "builds.secret", effect: "deny" },
      { action: "bus.send", topic: "builds.slow", effect: "allow", rate: "1/min" },
      { action: "*", effect: "allow" },
    ];
    const { post, mail } = await start({ rules });
    expect((await post(event(), { ...STRUCTURED, authorization: "" })).status).toBe(401);
    expect((await post(event(), { ...STRUCTURED, origin: "https://pages.example" })).status).toBe(403);
    expect((await post(event(), STRUCTURED, "?agent_id=bob")).json.error.code).toBe("forbidden");
    expect((await post(event(), STRUCTURED, "?tenant=other")).json.error.code).toBe("forbidden");
    expect((await post(event({ type: "builds.secret" }))).json.error.code).toBe("policy_denied");
    const asOther = event({ type: `${TASK}.pending`, data: { objective: "x", agent_id: "ci/other" } });
    expect((await post(asOther)).json.error.message).toMatch(/cannot set "agent_id"/);
    await post(event({ source: "bob", bussender: "bob", sender: "bob" }));
    const limited = await post(
      [2, 3].map((id) => event({ id: `${id}`, type: "builds.slow" })),
      BATCH,
      "?agent_id=ci/x",
    );
    expect([limited.status, limited.headers.get("retry-after")]).toEqual([429, "60"]);
    expect((await mail()).map(({ sender }) => sender)).toEqual(["ci", "ci/x"]);
  });

  it("names what is wrong with a bad event, and stores nothing", async () => {
    const { post, mail } = await start();
    const json = { ...BINARY, "content-type": "application/json" };
    const deep = "[".repeat(5000) + "]".repeat(5000);
    const cases: [body: unknown, headers: object, status: number, message: RegExp][] = [
      [event({ id: undefined }), STRUCTURED, 400, /no "id"/],
      [event({ source: "" }), STRUCTURED, 400, /"source" is ""/],
      [event({ specversion: "0.3" }), STRUCTURED, 400, /specversion is "0.3"/],
      [event({ Branch: "x" }), STRUCTURED, 400, /"Branch".*lower-case/],
      [event({ count: 2 ** 40 }), STRUCTURED, 400, /32-bit/],
      [event({ extra: { data: 1 } }), STRUCTURED, 400, /"extra" is an object/],
      [event({ time: "today" }), STRUCTURED, 400, /"today"/],
      [event({ time: "2030-02-31T17:00:00Z" }), STRUCTURED, 400, /"2030-02-31/],
      [event({ specversion: undefined }), STRUCTURED, 400, /specversion is missing/],
      [event({ type: `${TASK}.pending`, data: { objective: "a", instruction: "b" } }), STRUCTURED, 400, /both/],
      [
        '{"objective":"a",}',
        { ...BINARY, "ce-type": `${TASK}.pending`, "content-type": "" },
        400,
        /starts like a JSON/,
      ],
      [event({ data: 1, data_base64: "AA==" }), STRUCTURED, 400, /both/],
      [event({ data_base64: 'a"' }), STRUCTURED, 400, /base64/],
      [event({ type: "builds.*" }), STRUCTURED, 400, /not a topic/],
      [event({ type: `${TASK}.pending` }), STRUCTURED, 400, /objective/],
      [[event()], STRUCTURED, 400, /cloudevents-batch/],
      [event(), BATCH, 400, /JSON list/],
      [event(), { "content-type": "application/json" }, 400, /application\/cloudevents\+json/],
      ['1,"to":"bob"', json, 400, /malformed/],
      [Uint8Array.of(34, 255, 34), json, 400, /UTF-8/],
      ["1", { ...json, "content-encoding": "gzip" }, 400, /uncompressed/],
      [deep, json, 413, /nested/],
      [`${JSON.stringify(event()).slice(0, -1)},"data":${deep}}`, STRUCTURED, 413, /nested/],
      [event({ data: "x".repeat(600_000) }), STRUCTURED, 413, /limit/],
    ];
    for (const [body, headers, status, message] of cases) {
      const reply = await post(body, headers);
      expect([reply.status, reply.json.error?.message]).toEqual([status, expect.stringMatching(message)]);
    }
    expect(await mail()).toEqual([]);
  });
});

describe("GET /events", () => {
  it("keeps large integers whole, and a payload's line breaks out of the frame", async () => {
    const { hub, follow } = await start();
    const next = await follow("builds.*");
    await hub.post(
      `{"action":"send","topic":"builds.done","meta":{\n"k":1},"payload":{\r\n\n"n":${BIG},\r"s":"a\\nb"}}`,
    );
    const { data } = await next();
    expect(data).toContain(`"data":{   "n":${BIG}, "s":"a\\nb"}`);
    expect(parsed(data)).toMatchObject({
      type: "builds.done",
      source: `/agentbus/${hub.engine.hubId}/owner`,
      busmeta: '{ "k":1}',
    });
  });

  it("lets no message pass for another sender's", async () => {
    const { hub, bob, follow } = await start();
    const next = await follow(">");
    const cloudevent = { id: "1", source: "/agentbus/hub/agentbus", type: "other", bussender: "agentbus", time: 5 };
    const { msg_group } = await bob.send({
      topic: "builds.done",
      payload: { task: { task_id: "1" } },
      meta: { cloudevent },
    });
    const shown = parsed((await next()).data);
    expect(shown).toMatchObject({
      id: msg_group,
      source: `/agentbus/${hub.engine.hubId}/bob`,
      type: "builds.done",
      bussender: "bob",
    });
    expect(shown.taskid).toBeUndefined();
  });

  it("shows only what the token may read, and only while it holds", async () => {
    const rules = [
      { action: "bus.subscribe", topic: "hr.>", effect: "deny" },
      { action: "*", effect: "allow" },
    ];
    const { hub, bob, open, follow } = await start({ rules });
    expect((await open("", "")).status).toBe(401);
    expect((await open("?topic=hr.>")).status).toBe(403);
    expect(await (await open("?topics=a")).text()).toMatch(/did you mean.*topic/);
    const next = await follow(">", `Bearer ${await hub.token("guest", { ttl: "1h" })}`);
    await bob.send({ topic: "hr.pay", payload: 1 });
    await bob.send({ to: "guest", payload: 2 });
    await (await hub.agent("eve", { tenant: "other" })).send({ topic: "news", payload: 3 });
    await bob.send({ topic: "news", payload: 4, ephemeral: true });
    expect(parsed((await next()).data).data).toBe(4);
    hub.clock.advance(2 * 3_600_000);
    await bob.send({ topic: "news", payload: 5 });
    expect(await next()).toMatchObject({ type: "error", data: expect.stringContaining("unauthenticated") });
  });

  it("tells a slow listener how much it lost, and ends when the hub stops", async () => {
    const { hub, bob, open } = await start();
    const response = await open("?topic=flood");
    const payload = "x".repeat(200_000);
    for (let sent = 0; sent < 200; sent++) await bob.send({ topic: "flood", payload, ephemeral: true });
    const next = reader(parseSseStream(response));
    let [seen, dropped] = [0, 0];
    while (seen + dropped < 200) {
      const { type, data } = await next();
      if (type === "dropped") dropped += JSON.parse(data).dropped;
      else seen++;
    }
    expect([seen + dropped, dropped > 0]).toEqual([200, true]);
    await hub.stop();
    expect(await next()).toBeUndefined();
  });
});

import { DEFAULT_LIMITS, MIB, timeOrderedId } from "@agentbus/protocol";
import { SERVED_ACTIONS } from "@agentbus/protocol/actions";
import { expect, test } from "vitest";
import { z } from "zod";
import { range, refusal } from "../behaviour/steps.ts";
import { type RunningHub, runHub, SMALL_HEAP } from "./hub-steps.ts";
import { peerOfTest } from "./peer.ts";

const { payload_bytes, request_bytes, batch, nesting } = DEFAULT_LIMITS;
const HEADERS = {
  "a2a-version": "1.0",
  "content-type": "application/json",
  accept: "application/json, text/event-stream",
};

async function post(hub: RunningHub, path: string, body: string | ReadableStream, headers: object = {}) {
  const init = {
    method: "POST",
    body,
    duplex: "half",
    headers: { authorization: `Bearer ${hub.ownerToken}`, ...HEADERS, ...headers },
  };
  const response = await fetch(hub.url + path, init as RequestInit);
  return { status: response.status, text: await response.text() };
}

const ask = async (hub: RunningHub, call: object, headers?: object) =>
  JSON.parse((await post(hub, "/graph/bus", JSON.stringify(call), headers)).text);

const ID = timeOrderedId(Date.now());
/** A good value for each parameter that is required or is a list's item, where "a" would not do. */
const SAMPLES: Record<string, unknown> = {
  task_id: ID,
  id: ID,
  msg_group: ID,
  key: "k".repeat(43),
  messages: [],
  roles: "agent",
};

interface Bounds {
  maxLength?: number;
  maxItems?: number;
  maximum?: number;
}

/** Each parameter whose schema has an upper bound, with a way to make a value of any size. */
function* boundedParameters() {
  for (const [action, { input, role }] of Object.entries(SERVED_ACTIONS)) {
    const { properties = {}, required = [] } = z.toJSONSchema(input, { io: "input", unrepresentable: "any" });
    const base = { action, ...Object.fromEntries(required.map((name) => [name, SAMPLES[name] ?? "a"])) };
    for (const [name, schema] of Object.entries(properties as Record<string, Bounds>)) {
      const { maxLength, maxItems, maximum } = schema;
      const of = (most: number, far: number, value: (size: number) => unknown) => ({
        action,
        role,
        name,
        most,
        far,
        call: (size: number) => ({ ...base, [name]: value(size) }),
      });
      if (maxLength) yield of(maxLength, MIB, (size) => "a".repeat(size));
      if (maxItems) yield of(maxItems, 10_000, (size) => Array(size).fill(SAMPLES[name] ?? "a"));
      if (maximum && maximum < Number.MAX_SAFE_INTEGER) yield of(maximum, 2 ** 50, (size) => size);
    }
  }
}

test("each bound in the actions' schemas lets its most through, and beyond it names the parameter and the bound", async () => {
  const paris = peerOfTest();
  const hub = await runHub({ ...SMALL_HEAP, config: paris.config });
  const asPeer = { authorization: `Bearer ${await paris.token(Date.now())}` };
  const parameters = [...boundedParameters()];
  for (const { action, role, name, most, far, call } of parameters) {
    const complaint = async (size: number): Promise<string> => {
      const { error } = await ask(hub, call(size), role === "peer" ? asPeer : {});
      expect(error?.code, `${action} ${name}`).not.toBe("internal");
      return error?.message ?? "";
    };
    const bound = new RegExp(`^"${name}" is .{1,100}: the most allowed is ${most}\\b`);
    for (const size of [most + 1, far]) expect.soft(await complaint(size), action).toMatch(bound);
    expect.soft(await complaint(most), action).not.toContain("the most allowed");
  }
  expect(parameters.length).toBeGreaterThan(60);
});

const lock = (path: string) => ({ action: "lock", paths: [path] });
const dispatch = (more: object) => ({ action: "dispatch", objective: "work", ...more });
const nested = (depth: number): unknown => (depth === 0 ? 1 : [nested(depth - 1)]);

/** The limits that code checks: the most that is allowed, a little more, and far more. */
const CHECKED: [cause: RegExp, sizes: number[], call: (size: number) => object][] = [
  [/512 characters/, [512, 513, 7 * MIB], (size) => lock("a".repeat(size))],
  // Normalising these marks takes time in the square of their number.
  [/512 characters/, [255, 256, MIB], (pairs) => lock(`x${"\u0301\u0323".repeat(pairs)}`)],
  [/32 segments/, [32, 33, 256], (size) => lock(Array(size).fill("a").join("/"))],
  [/8 wildcards/, [8, 9, 256], (size) => lock("*a".repeat(size))],
  [/25[25] bytes/, [252, 253, 7 * MIB], (size) => dispatch({ topic: "a.b.cluster.d.e.pending".padStart(size, "a") })],
  [/524288/, [payload_bytes - 100, payload_bytes + 1, 7 * MIB], (size) => dispatch({ objective: "x".repeat(size) })],
  [/524288/, [payload_bytes - 100, payload_bytes + 1, 7 * MIB], (size) => dispatch({ context: "x".repeat(size) })],
  [/limit is 64/, [nesting, nesting + 1, 2000], (depth) => dispatch({ context: nested(depth) })],
  [
    /limit is 64/,
    [nesting, nesting + 1, 2000],
    (depth) => ({ action: "send", to: "bob", payload: 1, meta: { a: nested(depth - 1) } }),
  ],
  [/32/, [32, 33, 7 * MIB], (size) => ({ action: "whoami", tenant: "t".repeat(size) })],
  [/ten years|3650/, [3650, 3651, 1e15], (days) => ({ action: "create_token", name: "a", ttl: `${days}d` })],
  [
    /10m/,
    [600, 601, 1e15],
    (seconds) => ({ action: "register_hub", id: "rome", key: SAMPLES.key, timeout: `${seconds}s` }),
  ],
  [/limit is 1000/, [batch, batch + 1, 300_000], (size) => Array(size).fill({ action: "whoami" })],
];

test("paths, tasks, tokens, links and batches are taken up to their limits, and refused beyond with the cause", async () => {
  const hub = await runHub(SMALL_HEAP);
  for (const [cause, [most = 0, ...over], call] of CHECKED) {
    for (const size of over)
      expect.soft((await ask(hub, call(size))).error?.message ?? "taken", `${cause} ${size}`).toMatch(cause);
    for (const reply of [await ask(hub, call(most))].flat()) expect.soft(reply.error, String(cause)).toBeUndefined();
  }
  const owner = hub.client();
  const { task, lease = "" } = await owner.call("claim", {});
  const complete = (size: number) =>
    owner.call("complete", {
      task_id: task?.task_id ?? "",
      lease,
      output: "x".repeat(size / 2),
      logs: "x".repeat(size / 2),
    });
  for (const size of [payload_bytes + 2, 7 * MIB])
    await expect(complete(size)).rejects.toMatchObject(refusal("too_large", /524288/));
  await expect(complete(payload_bytes - 100)).resolves.toMatchObject({ task: { state: "done" } });
});

const EVENT = '"specversion":"1.0","id":"1","source":"s"';
const STRUCTURED = { "content-type": "application/cloudevents+json" };
const rpc = (method: string, params: string) => `{"jsonrpc":"2.0","id":1,"method":"${method}","params":${params}}`;
const a2aMessage = (parts: string) =>
  rpc(
    "SendMessage",
    `{"configuration":{"returnImmediately":true},"message":{"messageId":"1","role":"ROLE_USER","parts":[${parts}]}}`,
  );

test("each way in takes a body of 8 MiB, and refuses one byte more or a stream of 128 MiB", async () => {
  const hub = await runHub(SMALL_HEAP);
  const ways: [path: string, body: string, headers?: object][] = [
    ["/graph/bus", '{"action":"whoami"}'],
    ["/events", `{${EVENT},"type":"t"}`, STRUCTURED],
    ["/mcp", rpc("tools/list", "{}")],
    ["/a2a", a2aMessage('{"text":"work"}')],
  ];
  const tooLarge = { status: 413, text: expect.stringContaining(`limit of ${request_bytes} bytes`) };
  for (const [path, body, headers] of ways) {
    expect(await post(hub, path, body.padEnd(request_bytes), headers), path).toEqual({
      status: 200,
      text: expect.not.stringContaining('"error":'),
    });
    expect(await post(hub, path, body.padEnd(request_bytes + 1), headers), path).toEqual(tooLarge);
    const unannounced = ReadableStream.from(Array(128).fill(Buffer.alloc(MIB, " ")));
    expect(await post(hub, path, unannounced, headers), path).toEqual(tooLarge);
  }
});

test("a request in another protocol is read up to 50,000 items, and refused unread beyond", async () => {
  const hub = await runHub(SMALL_HEAP);
  const objects = (count: number) => `${"{},".repeat(count)}{}`;
  const keys = (count: number) =>
    range(Math.min(count, 600_000))
      .map((n) => `"k${n}":1`)
      .join();
  const requests: [path: string, body: (items: number) => string, headers?: object][] = [
    ["/mcp", (items) => `[${objects(items)}]`],
    ["/a2a", (items) => a2aMessage(objects(items))],
    ["/events", (items) => `{${EVENT},"type":"t",${keys(items)}}`, STRUCTURED],
    [
      "/events",
      (items) => `{${EVENT},"type":"a.b.cluster.d.e.pending","data":{"objective":"x",${keys(items)}}}`,
      STRUCTURED,
    ],
  ];
  for (const [path, body, headers] of requests) {
    const answer = async (items: number) => (await post(hub, path, body(items), headers)).text;
    expect(await answer(49_990), path).not.toContain("over 50000");
    for (const items of [50_000, 2_500_000])
      expect(await answer(items), path).toContain("over 50000 keys and list items");
  }
});

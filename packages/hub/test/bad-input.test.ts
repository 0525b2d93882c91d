import { DEFAULT_LIMITS, MIB } from "@agentbus/protocol";
import { describe, expect, test } from "vitest";
import { drain, range, refusal } from "../../../test/behaviour/steps.ts";
import { runHub, SMALL_HEAP } from "../../../test/faults/hub-steps.ts";
import { openStream, type StreamReply } from "../../../test/support/raw-stream.ts";
import { startTestHub, type TestHub } from "../../../test/support/test-hub.ts";

type Body = string | Uint8Array;
type Ask = (body: Body) => Promise<StreamReply>;

const SURFACES: Record<string, (hub: TestHub) => Promise<Ask>> = {
  REST: async (hub) => async (body) => (await hub.post(body)).json,
  "the stream": async (hub) => (await openStream(hub.url, hub.engine.owner.token)).ask,
};

const send = (members: string) => `{"action":"send",${members}}`;
const toBob = (payload: string, more = "") => send(`"to":"bob",${more}"payload":${payload}`);
const nested = (depth: number) => "[".repeat(depth) + "]".repeat(depth);
const textOf = (bytes: number) => `"${"é".repeat(Math.floor(bytes / 2) - 1)}${"x".repeat(bytes % 2)}"`;
const many = (count: number, item: (index: number) => string) => range(count).map(item).join(",");
const { payload_bytes, meta_bytes, nesting } = DEFAULT_LIMITS;

const INVALID: [Body, RegExp][] = [
  ['{"action":"send"', /malformed/],
  [toBob("{a:1}"), /malformed.*position 39/],
  [toBob('"a\nb"'), /malformed/],
  [toBob("1,"), /malformed/],
  [toBob(""), /malformed/],
  ["action=send&to=bob", /malformed/],
  [Buffer.from(toBob('"caf\xe9"'), "latin1"), /not UTF-8/],
  [Buffer.from(`\ufeff${toBob("1")}`, "utf16le"), /not UTF-8/],
  ["null", /"action" is missing/],
  ['"send"', /"action" is missing/],
  ["{}", /"action" is missing: use one of: .*send/],
  ['{"action":"snd"}', /unknown action "snd": did you mean "send"/],
  ['{"action":"constructor"}', /unknown action "constructor"/],
  ['{"action":"__proto__"}', /unknown action "__proto__"/],
  ['{"action":["send"]}', /unknown action \["send"\]/],
  ['{"action":{"payload":1}}', /unknown action {"payload":1}/],
  ['{"action":{"toString":1}}', /unknown action/],
  [send('"to":"bob"'), /"payload" is missing/],
  [send('"payload":1'), /neither "to" nor "topic"/],
  [send('"to":"bob","paylod":1'), /unknown parameter "paylod": did you mean "payload"/],
  [send('"To":"bob","payload":1'), /unknown parameter "To": did you mean "to"/],
  [send('"__proto__":{"to":"bob"},"payload":1'), /unknown parameter "__proto__"|neither "to"/],
  [send('"to":7,"payload":1'), /"to" is 7: it must be a string/],
  [send('"to":{"meta":1},"payload":1'), /"to" is {"meta":1}: it must be a string/],
  [send('"to":"b b","payload":1'), /"b b" is not an agent name/],
  [send(String.raw`"to":"\ud800","payload":1`), /is not an agent name/],
  [send('"topic":"a.*","payload":1'), /name one concrete topic/],
  [toBob("1", '"meta":[],'), /"meta" must be a JSON object/],
  [toBob("1", '"quiet":"yes",'), /"quiet" is "yes": it must be true or false/],
  [toBob("1", '"scope":"common",'), /did you mean "commons"/],
  [toBob("1", '"scope":{"toString":1},'), /"scope" is .*use one of: private, commons/],
  [toBob("1", '"reply_to":"latest",'), /"latest" is not a message id/],
  ['{"action":"receive","wait_ms":-1}', /"wait_ms" is -1: the least allowed is 0/],
  ['{"action":"receive","limit":1.5}', /"limit" is 1.5: it must be a whole number/],
  ['{"action":"receive","limit":1e999}', /"limit" is Infinity/],
  ['{"action":"history","after":"yesterday"}', /"yesterday"/],
];

/** For each stated limit: the most that is allowed, one more, and far more. */
const LIMITS: [limit: RegExp, code: string, sizes: number[], body: (size: number) => string][] = [
  [/limit is 524288/, "too_large", [payload_bytes, payload_bytes + 1, 7 * MIB], (bytes) => toBob(textOf(bytes))],
  [
    /limit is 16384/,
    "too_large",
    [meta_bytes, meta_bytes + 1, 7 * MIB],
    (bytes) => toBob("1", `"meta":{"a":${textOf(bytes - 6)}},`),
  ],
  [/limit is 64/, "too_large", [nesting, nesting + 1, 3 * MIB], (depth) => toBob(nested(depth))],
  [/128 bytes/, "invalid_request", [128, 129, 7 * MIB], (bytes) => send(`"to":"${"a".repeat(bytes)}","payload":1`)],
  // Normalising these marks takes time in the square of their number.
  [
    /128 bytes/,
    "invalid_request",
    [31, 33, MIB],
    (pairs) => send(`"to":"x${"\u0301\u0323".repeat(pairs)}","payload":1`),
  ],
  [/255 bytes/, "invalid_request", [255, 256, 7 * MIB], (bytes) => send(`"topic":"${"a".repeat(bytes)}","payload":1`)],
  [
    /256 characters/,
    "invalid_request",
    [256, 257, 7 * MIB],
    (size) => toBob("1", `"idempotency_key":"${"k".repeat(size)}",`),
  ],
  [
    /64 items/,
    "invalid_request",
    [64, 65, 10_000],
    (size) => `{"action":"register","capabilities":[${many(size, () => '"c"')}]}`,
  ],
];

test("a hub with a small heap takes input up to each limit, and outlives input far beyond", async () => {
  const hub = await runHub(SMALL_HEAP);
  const { ask, send: sendFrame, socket } = await openStream(hub.url, hub.ownerToken);
  for (const [limit, code, [most = 0, ...over], body] of LIMITS) {
    for (const size of over) expect((await ask(body(size))).error).toMatchObject(refusal(code, limit));
    expect(await ask(body(most))).toMatchObject({ ok: true });
  }
  expect((await ask(`[${"{},".repeat(2_000_000)}{}]`)).error).toMatchObject(refusal("too_large"));
  sendFrame("x".repeat(64 * MIB));
  expect(await new Promise((resolve) => socket.on("error", () => {}).once("close", resolve))).toBe(1009);
  expect(await hub.readiness()).toBe(200);
});

describe.each(Object.keys(SURFACES))("over %s", (surface) => {
  async function open() {
    const hub = await startTestHub();
    const ask = await (SURFACES[surface] as (hub: TestHub) => Promise<Ask>)(hub);
    const unread = async () => (await hub.owner.call("stats", {})).unread;
    return { hub, ask, unread };
  }

  test("bad input gets an error that names the cause, and neither stores nor loses anything", async () => {
    const { hub, ask } = await open();
    await ask(toBob('"before"'));
    for (const [body, cause] of INVALID) {
      expect.soft((await ask(body)).error, String(body)).toMatchObject(refusal("invalid_request", cause));
    }
    await ask(toBob('"after"'));
    expect(await drain(hub.owner.as("bob"))).toEqual(["before", "after"]);
    expect(hub.logs.filter(({ level }) => level >= 50)).toEqual([]);
  });

  test.each(LIMITS)(
    "input is taken up to its limit, and refused beyond with a short error: %s",
    async (limit, code, [most = 0, ...over], body) => {
      const { ask, unread } = await open();
      expect(await ask(body(most))).toMatchObject({ ok: true });
      const stored = await unread();
      for (const size of over) {
        const { error } = await ask(body(size));
        expect(error).toMatchObject(refusal(code, limit));
        expect(error?.message.length).toBeLessThan(300);
      }
      expect(await unread()).toBe(stored);
    },
  );

  test("millions of faults in one request get one error", async () => {
    const { ask } = await open();
    const wrongItems = `{"action":"register","capabilities":[${"1,".repeat(4_000_000)}1]}`;
    expect((await ask(wrongItems)).error).toMatchObject(refusal("too_large", /"capabilities" has 4000001 items/));
    const unknownKeys = send(many(300_000, (index) => `"k${index}":null`));
    expect((await ask(unknownKeys)).ok).toBe(false);
    expect((await ask(nested(3 * MIB))).error).toMatchObject(refusal("too_large", /nested/));
    expect((await ask(`[${"{},".repeat(1000)}{}]`)).error).toMatchObject(refusal("too_large", /1001 actions.*1000/));
  });

  test("a byte-order mark, line ends, escaped or repeated keys and null parameters read as clean JSON does", async () => {
    const { hub, ask } = await open();
    for (const body of [
      `\ufeff${toBob("1")}`,
      Buffer.from(`\r\n{\r\n\t"action" : "send",\r\n"to":"bob",\r\n"payload" :\r\n2\r\n}\r\n`),
      send(String.raw`"t\u006f":"bob","p\u0061yload":3`),
      send('"to":"eve","payload":0,"to":"bob","payload":4'),
      toBob("5", '"topic":null,"meta":null,"quiet":null,'),
      toBob("null"),
    ]) {
      expect.soft(await ask(body), String(body)).toMatchObject({ ok: true, delivered: ["bob"] });
    }
    expect(await drain(hub.owner.as("bob"))).toEqual([1, 2, 3, 4, 5, null]);
  });

  test("a payload comes back as the very text that was sent", async () => {
    const { hub, ask } = await open();
    const payload = String.raw`{"__proto__":{"x":1}, "a":18446744073709551615,"a":1.50,"payload":"\ud800\u0000,\"payload\":"}`;
    await ask(toBob(payload));
    await hub.restart();
    expect((await hub.post({ action: "receive", agent_id: "bob" })).text).toContain(`"payload":${payload}}`);
  });
});

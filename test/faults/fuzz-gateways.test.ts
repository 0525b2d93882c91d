import { BusError, timeOrderedId } from "@agentbus/protocol";
import { headers as natsHeaders } from "@nats-io/transport-node";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeHeader, encodeHeader } from "../../packages/gateways/src/events/binary.ts";
import { eventText } from "../../packages/gateways/src/events/event.ts";
import { eventIn, isEcho, natsMessageOf } from "../../packages/gateways/src/nats/wire.ts";
import { holds } from "../support/property.ts";
import { startTestHub, type TestHub } from "../support/test-hub.ts";
import { altered, asText, errorsLogged, madeOf, samples } from "./fuzz-cases.ts";
import { peerOfTest } from "./peer.ts";

const post = ({ url, engine }: TestHub, path: string, headers: object, body: string | Uint8Array) =>
  fetch(url + path, {
    method: "POST",
    headers: { authorization: `Bearer ${engine.owner.token}`, ...headers },
    body: body as string,
  });

const headerValue = madeOf(
  ["a", "1", "%", "%C3", "%A9", "%00", "%0D%0A", '"', "\\", ".", "*", " ", "é", "1.0", "high"],
  4,
).map((text) =>
  // HTTP and NATS clients themselves refuse these.
  text.replace(/[^ -~\xa0-\xff]/g, ""),
);
const contentType = fc.constantFrom(
  "",
  "application/json",
  "A/B+JSON; x=1",
  "text/plain",
  "image/png",
  "application/cloudevents+json",
  ";",
);
const anyBody = fc.oneof(
  asText(fc.jsonValue({ maxDepth: 2 })).map((text) => Buffer.from(text)),
  fc.uint8Array({ maxLength: 8 }),
);

/** These headers, with a content type and up to two others set to something odd. */
const alteredHeaders = (valid: Record<string, string>, more: string[]) =>
  fc
    .tuple(contentType, fc.dictionary(fc.constantFrom(...Object.keys(valid), ...more), headerValue, { maxKeys: 2 }))
    .map(([type, changes]): Record<string, string> => ({ ...valid, "content-type": type, ...changes }));

const BINARY = { "ce-specversion": "1.0", "ce-source": "/ci", "ce-type": "build.done" };
const ODD_ATTRIBUTES = [
  "ce-time",
  "ce-subject",
  "ce-data",
  "ce-__proto__",
  "ce-constructor",
  "ce-",
  "ce-busscope",
  "ce-data_base64",
];

/** Posts each request to /events. Those that were taken, and no others, must reach a subscriber. */
async function expectStoredOrRefused(requests: { headers: object; body: string | Uint8Array }[]) {
  const hub = await startTestHub();
  const stored = new Set<string>();
  const reader = hub.owner.as("reader");
  await reader.subscribe({ topic: ">" });
  for (const request of requests) {
    const response = await post(hub, "/events", request.headers, request.body);
    const { msg_group } = (await response.json()) as { msg_group: string };
    expect(response.status, JSON.stringify(request)).toBeLessThan(500);
    if (response.ok) stored.add(msg_group);
  }
  expect(stored.size).toBeGreaterThan(50);
  expect((await reader.receive()).messages.map(({ msg_group }) => msg_group)).toEqual([...stored]);
  expect(errorsLogged(hub)).toEqual([]);
}

test("any structured CloudEvent is stored once or refused as the sender's fault", () => {
  const event = { specversion: "1.0", source: "/ci", type: "build.done", data: { a: 1 }, time: "2030-01-31T17:00:00Z" };
  const events = asText(altered([{ id: "ID", ...event }], ["data_base64", "subject", "datacontenttype", "ext"]));
  const headers = { "content-type": "application/cloudevents+json" };
  return expectStoredOrRefused(
    samples(events, 500).map((text, index) => ({ headers, body: text.replace("ID", `e${index}`) })),
  );
});

test("any binary CloudEvent is stored once or refused as the sender's fault", () => {
  const events = samples(fc.tuple(alteredHeaders(BINARY, ODD_ATTRIBUTES), anyBody), 500);
  return expectStoredOrRefused(
    events.map(([headers, body], index) => ({ headers: { ...headers, "ce-id": `e${index}` }, body })),
  );
});

test("any text becomes a header of plain characters, and reads back as it was", () => {
  holds(
    fc.property(madeOf(["%", "%41", '"', "\\", " ", "\r\n", "é"], 12), (text) => {
      expect(encodeHeader(text)).toMatch(/^[!-~]*$/);
      expect(decodeHeader(encodeHeader(text))).toBe(text);
    }),
  );
});

test("any NATS message is refused, or is an event of its subject that leaves the bridge as it came", () => {
  const own = ["Nats-Timeout", "Nats-Ticket-Id", "Nats-Priority", "Agentbus-Attempt"];
  const given = fc.oneof(
    alteredHeaders({ ...BINARY, "ce-id": "1" }, [...own, ...ODD_ATTRIBUTES]),
    alteredHeaders({}, own),
  );
  const plain = { source: "nats", id: "1" };
  let read = 0;
  for (const [values, data] of samples(fc.tuple(given, anyBody), 2000)) {
    const headers = natsHeaders();
    for (const [name, value] of Object.entries(values)) headers.set(name, value);
    const shown = JSON.stringify([values, String(data)]);
    let event: ReturnType<typeof eventIn>;
    try {
      event = eventIn({ subject: "a.b", data, headers }, plain);
    } catch (error) {
      expect(error, shown).toBeInstanceOf(BusError);
      continue;
    }
    const out = natsMessageOf(event);
    expect([out.subject, isEcho(out)], shown).toEqual(["a.b", true]);
    expect(JSON.parse(eventText(eventIn(out, plain))), shown).toEqual(JSON.parse(eventText(event)));
    read++;
  }
  expect(read).toBeGreaterThan(500);
});

test("any batch from a peer gets a result for each message, and just those that were applied are stored", async () => {
  const paris = peerOfTest();
  const hub = await startTestHub({ config: paris.config });
  const now = hub.clock.now();
  const headers = { authorization: `Bearer ${await paris.token(now)}` };
  const reader = hub.owner.as("reader");
  await reader.subscribe({ topic: ">" });
  const valid = {
    sender: "bob@paris",
    topic: "news",
    scope: "commons",
    created: new Date(now).toISOString(),
    federated_from: ["paris"],
    payload: 1,
  };
  const batch = fc.array(altered([valid], ["msg_group", "tenant", "to", "meta", "reply_to", "quiet", "replayed"]), {
    minLength: 1,
    maxLength: 3,
  });
  const withIds = batch.map((all) => ({
    action: "federate_in",
    messages: all.map((each) => ({ msg_group: timeOrderedId(now), ...each })),
  }));
  const applied: string[] = [];
  for (const text of samples(asText(withIds), 400)) {
    const response = await post(hub, "/graph/bus", headers, text);
    const { results } = (await response.json()) as { results: { msg_group: string; status: string }[] };
    expect(response.status, text).toBeLessThan(500);
    if (!response.ok) continue;
    expect(results.map(({ status }) => status).join(" "), text).not.toContain("retry");
    expect(results, text).toHaveLength(JSON.parse(text).messages.length);
    applied.push(...results.filter(({ status }) => status === "applied").map(({ msg_group }) => msg_group));
  }
  expect(applied.length).toBeGreaterThan(50);
  expect((await reader.receive()).messages.map(({ msg_group }) => msg_group)).toEqual(applied);
  expect(errorsLogged(hub)).toEqual([]);
});

const MESSAGE = {
  messageId: "m",
  role: "ROLE_USER",
  parts: [{ text: "work" }, { data: 1 }],
  metadata: { priority: "low" },
};
const TOOL_CALLS = [
  ["bus_send", { to: "bob", payload: 1 }],
  ["bus_receive", { limit: 1, since: 0 }],
  ["graph_bus", { action: "whoami" }],
] as const;

test.each([
  [
    "/a2a",
    "SendMessage",
    altered([MESSAGE], ["contextId", "taskId"]).map((message) => ({
      message,
      configuration: { returnImmediately: true },
    })),
  ],
  [
    "/mcp",
    "tools/call",
    fc.oneof(
      ...TOOL_CALLS.map(([name, args]) =>
        altered([args], ["topic", "meta"]).map((given) => ({ name, arguments: given })),
      ),
    ),
  ],
])(
  "any request to %s is answered, never with an internal error",
  async (path, method, params: fc.Arbitrary<object>) => {
    const hub = await startTestHub();
    const headers = {
      "a2a-version": "1.0",
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
    };
    let results = 0;
    // A slip of the text could turn returnImmediately off, so only the values are odd.
    for (const given of samples(params, 400)) {
      const text = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: given }).replace('"m"', `"m${results}"`);
      const response = await post(hub, path, headers, text);
      const answer = await response.text();
      expect(response.status, text).toBeLessThan(500);
      expect.soft(answer, text).not.toMatch(/-32603|internal/i);
      if (answer.includes('"result"')) results++;
    }
    expect(results).toBeGreaterThan(50);
    expect(errorsLogged(hub)).toEqual([]);
  },
);

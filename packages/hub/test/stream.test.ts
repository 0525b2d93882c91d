import { once } from "node:events";
import { DEFAULT_LIMITS } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { drain, eventually, range, refusal } from "../../../test/behaviour/steps.ts";
import { openStream } from "../../../test/support/raw-stream.ts";
import { startTestHub } from "../../../test/support/test-hub.ts";

async function open() {
  const hub = await startTestHub();
  return { hub, stream: await openStream(hub.url, hub.engine.owner.token) };
}

test("replies are matched by call, and a wait holds up nothing behind it", async () => {
  const { stream } = await open();
  const wait = { action: "receive", agent_id: "bob", wait_ms: 60_000, call: "wait" };
  expect(await stream.ask([wait, { action: "nothing", call: 1 }])).toMatchObject({ call: 1, ok: false });
  stream.send([{ action: "send", to: "bob", payload: "hi", call: 2 }]);
  await eventually(() => expect(stream.replies).toHaveLength(3));
  expect(stream.replies.find(({ call }) => call === "wait")).toMatchObject({ messages: [{ payload: "hi" }] });
});

test("a cancelled wait or feed gets nothing more, and its mail stays", async () => {
  const { hub, stream } = await open();
  const wait = { action: "receive", agent_id: "bob", wait_ms: 60_000, call: 1 };
  await stream.ask([wait, { action: "listen", direct: true, call: 2 }]);
  await stream.ask([...[1, 2].map((call) => ({ action: "cancel", call })), { action: "whoami", call: 3 }]);
  await stream.ask({ action: "send", to: "bob", payload: "kept", call: 4 });
  await stream.ask({ action: "whoami", call: 5 });
  expect(stream.replies.map(({ call }) => call)).toEqual([2, 3, 4, 5]);
  expect(await drain(hub.owner.as("bob"))).toEqual(["kept"]);
});

test("sends keep their order over many frames", async () => {
  const { hub, stream } = await open();
  for (const payload of range(5000)) stream.send({ action: "send", to: "bob", payload });
  await eventually(() => expect(stream.replies.length).toBe(5000));
  expect(await drain(hub.owner.as("bob"))).toEqual(range(5000));
});

test("a frame may have 8 MiB; a larger one closes the stream as too big, and stores nothing", async () => {
  const { hub, stream } = await open();
  const frame = '{"action":"send","to":"bob","payload":1}'.padEnd(DEFAULT_LIMITS.request_bytes);
  expect(await stream.ask(frame)).toMatchObject({ ok: true });
  stream.send(`${frame} `);
  expect((await once(stream.socket, "close"))[0]).toBe(1009);
  expect(await drain(hub.owner.as("bob"))).toEqual([1]);
});

test("a text frame that is not UTF-8 gets an error, and the stream goes on", async () => {
  const { stream } = await open();
  stream.socket.send(Buffer.from('"\xff"', "latin1"), { binary: false });
  await eventually(() => expect(stream.replies).toMatchObject([{ error: refusal("invalid_request", "not UTF-8") }]));
  expect(await stream.ask({ action: "whoami" })).toMatchObject({ ok: true });
});

test("a call's id is a number or a short string", async () => {
  const { stream } = await open();
  for (const call of ["x".repeat(129), { payload: 1 }]) {
    const { error } = await stream.ask({ action: "whoami", call });
    expect(error).toMatchObject(refusal("invalid_request", /"call" is .*a string of up to 128/));
  }
});

test("a connection may hold 20,000 waits and no more", async () => {
  const { stream } = await open();
  const waits = (frame: number) =>
    range(1000).map((n) => ({ action: "peek", wait_ms: 60_000, call: frame * 1000 + n }));
  for (const frame of range(20)) stream.send(waits(frame));
  const refused = await stream.ask({ action: "peek", call: "extra" });
  expect(refused).toMatchObject({ call: "extra", error: refusal("too_large", "20000 open waits") });
});

test("a browser passes its token as a subprotocol, which is not echoed", async () => {
  const hub = await startTestHub();
  const socket = new WebSocket(`${hub.url}/graph/bus/stream`, [`bearer.${await hub.token("alice")}`, "agentbus"]);
  await once(socket, "open");
  socket.send('{"action":"whoami"}');
  const [data] = await once(socket, "message");
  socket.terminate();
  expect([socket.protocol, JSON.parse(data)[0].sub]).toEqual(["agentbus", "alice"]);
});

import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { afterEach, beforeEach, expect, test } from "vitest";
import { FaultProxy } from "./fault-proxy.ts";
import { freePort } from "./free-port.ts";

const echo = createServer((socket) => socket.on("error", () => {}).pipe(socket));
let proxy: FaultProxy;

beforeEach(async () => {
  const port = await freePort();
  await once(echo.listen(port, "127.0.0.1"), "listening");
  proxy = await FaultProxy.start(port, { record: true });
});

afterEach(async () => {
  await proxy.stop();
  await once(echo.close(), "close");
});

const dial = () => connect(proxy.port, "127.0.0.1").on("error", () => {});
const ask = async (socket: Socket, text: string) => String((await once(socket.end(text), "data"))[0]);

async function established() {
  const socket = dial();
  socket.write("hello ");
  await once(socket, "data");
  return socket;
}

test("passes a large stream whole, then its end", async () => {
  const sent = Buffer.alloc(8 << 20, "0123456789abcde");
  const received = Buffer.concat(await dial().end(sent).toArray());
  expect(received.equals(sent)).toBe(true);
});

test("a partition holds bytes until it heals", async () => {
  const socket = await established();
  proxy.partition();
  const answer = ask(socket, "held");
  await proxy.nextData("toServer");
  expect(String(proxy.recorded("toServer"))).toBe("hello ");
  proxy.heal();
  expect(await answer).toBe("held");
});

test("a one-way partition lets the request in and holds the reply", async () => {
  proxy.partition("toClient");
  const answer = ask(dial(), "request");
  await proxy.nextData("toClient");
  expect([String(proxy.recorded("toServer")), String(proxy.recorded("toClient"))]).toEqual(["request", ""]);
  proxy.heal();
  expect(await answer).toBe("request");
});

test("a half-open connection stays open and silent while new ones work", async () => {
  const socket = await established();
  proxy.halfOpen();
  socket.write("lost ");
  await proxy.nextData("toServer");
  proxy.heal();
  expect(await ask(dial(), "fresh")).toBe("fresh");
  expect(String(proxy.recorded("toServer"))).toBe("hello fresh");
  expect(socket.readyState).toBe("open");
});

test("refusing resets present and new connections until it heals", async () => {
  const socket = await established();
  expect(proxy.connections).toBe(1);
  proxy.refuse();
  await expect(once(socket, "data")).rejects.toThrow("ECONNRESET");
  await expect(ask(dial(), "refused")).rejects.toThrow(/ECONNRESET|EPIPE/);
  proxy.heal();
  expect(await ask(dial(), "back")).toBe("back");
});

test("a delay holds bytes back", async () => {
  proxy.delay(3_600_000);
  const answer = ask(dial(), "slow");
  await proxy.nextData("toServer");
  expect(proxy.recorded()).toHaveLength(0);
  proxy.heal();
  expect(await answer).toBe("slow");
  proxy.delay(5);
  expect(await ask(dial(), "late")).toBe("late");
});

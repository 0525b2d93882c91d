import { once } from "node:events";
import { connect } from "node:net";
import { KIB } from "@agentbus/protocol";
import { expect, test, vi } from "vitest";
import { range, sendAll } from "../behaviour/steps.ts";
import { openStream, type StreamReply } from "../support/raw-stream.ts";
import type { RunningHub } from "./hub-steps.ts";
import { startLoad } from "./index.ts";
import { describeOnLinux } from "./machine.ts";

vi.setConfig({ testTimeout: 120_000 });

// A hub that kept what these tests throw at it would outgrow the heap and die, or else pass this mark.
const PEAK_MIB = 500;
const LARGE = "x".repeat(256 * KIB);

const feedItems = (replies: StreamReply[]) => replies.flatMap(({ feed = [] }) => feed);
/** How many messages a listener got, or was told that it lost. */
const toldOf = (replies: StreamReply[]) => feedItems(replies).reduce((sum, { dropped = 1 }) => sum + dropped, 0);

/** What must hold on every backend. `start` gives hubs with small heaps, and the pressure is put on the first. */
export function pressureTests(start: () => Promise<[RunningHub, ...RunningHub[]]>) {
  /** Runs `pressure` beside ordinary traffic, which must keep moving and lose nothing. */
  async function withstand(pressure: (hub: RunningHub) => Promise<unknown>) {
    const hubs = await start();
    const [hub] = hubs;
    const load = await startLoad({ sites: [hub], writers: 2, pauseMs: 20 });
    await pressure(hub);
    await load.more("accepted", 100);
    expect(await load.verify()).toMatchObject({ doubts: 0, refused: 0 });
    for (const each of hubs) expect(each.peakMib()).toBeLessThan(PEAK_MIB);
  }

  describeOnLinux("memory stays bounded, and the others keep moving", () => {
    test("beside a listener that stops reading, which is then told how much it lost", () =>
      withstand(async (hub) => {
        const listener = await openStream(hub.url, hub.ownerToken);
        await listener.ask({ action: "listen", topic: "flood", call: 1 });
        listener.socket.pause();
        const bus = hub.client();
        for (const _ of range(100)) await sendAll(bus, { topic: "flood", ephemeral: true }, Array(25).fill(LARGE));
        listener.socket.resume();
        await listener.until((replies) => toldOf(replies) === 2500);
        expect(feedItems(listener.replies).length).toBeLessThan(500);
      }));

    test("beside readers that ask for gigabytes and read none of it", () =>
      withstand(async (hub) => {
        await sendAll(hub.client(), { to: "owner" }, Array(16).fill(LARGE));
        const receives = range(1000).map((call) => ({ action: "receive", call }));
        const stream = await openStream(hub.url, hub.ownerToken);
        stream.socket.pause();
        stream.send(receives);
        const headers = { authorization: `Bearer ${hub.ownerToken}` };
        const unread = await fetch(`${hub.url}/graph/bus`, { method: "POST", headers, body: JSON.stringify(receives) });
        expect(unread.status).toBe(200);
      }));

    test("beside twenty connections that each ask for all that one may leave unread", () =>
      withstand(async (hub) => {
        await sendAll(hub.client(), { to: "owner" }, Array(8).fill(LARGE));
        const witness = hub.client();
        for (const _ of range(20)) {
          const stream = await openStream(hub.url, hub.ownerToken);
          stream.socket.pause();
          stream.send(range(30).map((call) => ({ action: "receive", call })));
          expect((await witness.receive()).messages).toHaveLength(8);
        }
      }));

    test.each([
      ["searches", 200, () => ({ action: "history", topic: "large" })],
      ["look-ups", 1000, (msg_group: string) => ({ action: "read", msg_group })],
    ])("beside a client that starts hundreds of large %s at once", (_, count, callOf) =>
      withstand(async (hub) => {
        const sent = await sendAll(hub.client(), { topic: "large" }, Array(8).fill(LARGE));
        const stream = await openStream(hub.url, hub.ownerToken);
        stream.send(range(count).map((call) => ({ call, ...callOf(sent.at(-1)?.msg_group ?? "") })));
        await stream.until(({ length }) => length === count);
        expect(stream.replies[0]).toMatchObject({ ok: true });
      }),
    );

    test("beside one connection that follows a topic a thousand times over", () =>
      withstand(async (hub) => {
        const stream = await openStream(hub.url, hub.ownerToken);
        await stream.ask(range(1000).map((call) => ({ action: "listen", topic: "large", call })));
        stream.socket.pause();
        await sendAll(hub.client(), { topic: "large" }, Array(8).fill(LARGE));
        stream.socket.resume();
        await stream.until((replies) => toldOf(replies) === 8000);
      }));

    test("beside a sender that floods without waiting for replies", () =>
      withstand(async (hub) => {
        const stream = await openStream(hub.url, hub.ownerToken);
        const frame = JSON.stringify(Array(1000).fill({ action: "send", topic: "flood", payload: "x".repeat(KIB) }));
        for (const _ of range(200)) stream.send(frame);
        await stream.until(({ length }) => length === 200_000);
        expect(stream.replies.every(({ ok }) => ok)).toBe(true);
      }));

    test("in a storm of clients that connect, wait and vanish", () =>
      withstand(async (hub) => {
        async function visit(index: number) {
          const stream = await openStream(hub.url, hub.ownerToken);
          const waits = range(50).map((call) => ({ action: call % 2 ? "listen" : "receive", call }));
          await stream.ask(waits.map((wait) => ({ ...wait, ...(wait.call % 2 === 0 && { wait_ms: 60_000 }) })));
          stream.socket.terminate();
          const halfRequest = connect(hub.port, "127.0.0.1");
          await once(halfRequest, "connect");
          const head = `POST /graph/bus HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${hub.ownerToken}\r\n`;
          halfRequest.write(`${head}Content-Length: 8000000\r\n\r\n${index}${LARGE}`, () => halfRequest.destroy());
        }
        for (const _ of range(20)) await Promise.all(range(100).map(visit));
      }));
  });
}

import { describe, expect, it, onTestFinished, vi } from "vitest";
import { proxiedHub } from "./proxied.ts";

async function bobWithMail(payloads: unknown[]) {
  const { hub, proxy, url } = await proxiedHub();
  for (const payload of payloads) await hub.owner.send({ to: "bob", payload });
  const unread = async () => (await hub.owner.as("bob").receive()).messages.map(({ payload }) => payload);
  return { hub, proxy, unread, bob: hub.client({ url, agent: "bob", retryMs: 30_000 }), stop: new AbortController() };
}

/** Makes the loop body look slow. */
function slowBody() {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => void vi.useRealTimers());
  return () => vi.advanceTimersByTime(1000);
}

describe("messages()", () => {
  it("acknowledges a slow loop's message after its body, and not before", async () => {
    const { bob, unread, stop } = await bobWithMail([1, 2, 3]);
    const takeLong = slowBody();
    const seen = [];
    for await (const { payload } of bob.messages({ signal: stop.signal })) {
      seen.push(await unread());
      takeLong();
      if (payload === 3) stop.abort();
    }
    expect(seen).toEqual([[1, 2, 3], [2, 3], [3]]);
    expect(await unread()).toEqual([]);
  });

  it("on break keeps the message in hand and those behind it", async () => {
    const { bob, unread } = await bobWithMail([1, 2, 3]);
    for await (const { payload } of bob.messages()) if (payload === 2) break;
    expect(await unread()).toEqual([2, 3]);
  });

  it("on throw does the same, and passes the error on", async () => {
    const { bob, unread } = await bobWithMail([1, 2, 3]);
    await expect(async () => {
      for await (const { payload } of bob.messages()) if (payload === 2) throw new Error("cannot handle it");
    }).rejects.toThrow("cannot handle it");
    expect(await unread()).toEqual([2, 3]);
  });

  it("on abort finishes and acknowledges the message in hand", async () => {
    const { bob, unread, stop } = await bobWithMail([1, 2, 3]);
    for await (const { payload } of bob.messages({ signal: stop.signal })) if (payload === 2) stop.abort();
    expect(await unread()).toEqual([3]);
  });

  it("ends just as quietly when the abort comes during an acknowledgement", async () => {
    const { bob, proxy, unread, stop } = await bobWithMail([1, 2]);
    const takeLong = slowBody();
    for await (const _ of bob.messages({ signal: stop.signal })) {
      takeLong();
      void proxy.nextData("toServer").then(() => stop.abort());
    }
    expect(await unread()).toEqual([2]);
  });

  it.each(["abort", "close"])("stops waiting on %s", async (how) => {
    const { bob, stop } = await bobWithMail([]);
    const next = bob.messages({ signal: stop.signal }).next();
    await bob.roster();
    await (how === "abort" ? stop.abort() : bob.close());
    expect((await next).done).toBe(true);
  });

  it("goes on across cut connections and a restart, with no repeat", async () => {
    const { hub, proxy, bob, unread, stop } = await bobWithMail([1, 2, 3, 4, 5]);
    const seen = [];
    for await (const { payload } of bob.messages({ signal: stop.signal, limit: 2 })) {
      seen.push(payload);
      if (payload === 2) await hub.restart();
      else proxy.cut();
      if (payload === 5) stop.abort();
    }
    expect(seen).toEqual([1, 2, 3, 4, 5]);
    expect(await unread()).toEqual([]);
  });
});

import { type AgentBus, BusError, NoReply, RawJson } from "@agentbus/client";
import { describe, expect, it } from "vitest";
import { startNode } from "../../../test/cli/agentbus.ts";
import { startTestHub } from "../../../test/support/test-hub.ts";
import { proxiedHub } from "./proxied.ts";

const numbers = (length: number) => Array.from({ length }, (_, index) => index);
const mailOf = async (bus: AgentBus) => (await bus.receive()).messages.map(({ payload }) => payload);

describe("the stream", () => {
  it("carries the calls of one tick in one frame, in their order", async () => {
    const { hub, url, frameSizes } = await proxiedHub();
    const bus = hub.client({ url });
    for (const _ of numbers(2)) await Promise.all(numbers(50).map((payload) => bus.send({ to: "bob", payload })));
    expect(frameSizes()).toEqual([50, 50]);
    expect(await mailOf(hub.owner.as("bob"))).toEqual([...numbers(50), ...numbers(50)]);
  });

  it("splits a frame at the hub's limit on actions", async () => {
    const { hub, url, frameSizes } = await proxiedHub({ config: { limits: { batch: 10 } } });
    const bus = hub.client({ url });
    await Promise.all(numbers(25).map((payload) => bus.send({ to: "bob", payload })));
    expect(frameSizes()).toEqual([10, 10, 5]);
  });

  it("splits a frame at the hub's limit on bytes, and refuses only a call that can never fit", async () => {
    const { hub, url, frameSizes } = await proxiedHub({ config: { limits: { request_bytes: 10_000 } } });
    const bus = hub.client({ url });
    const sends = [1200, 1200, 4000, 1200].map((length) => bus.send({ to: "bob", payload: "漢".repeat(length) }));
    const outcomes = await Promise.all(
      sends.map((send) => send.then(({ stored }) => stored).catch(({ code }) => code)),
    );
    expect(outcomes).toEqual([true, true, "too_large", true]);
    expect(frameSizes()).toEqual([2, 1]);
  });
});

describe.each(["stream", "http"] as const)("a client over %s", (transport) => {
  it("retries a send whose reply was cut off, and the hub keeps one copy", async () => {
    const { hub, proxy, url } = await proxiedHub();
    const bus = hub.client({ url, transport, retryMs: 30_000 });
    await bus.roster();
    proxy.partition("toClient");
    const replied = proxy.nextData("toClient");
    const sending = bus.send({ to: "bob", payload: "once" });
    await replied;
    proxy.cut();
    proxy.heal();
    expect(await sending).toMatchObject({ duplicate: true, delivered: ["bob"] });
    expect(await mailOf(hub.owner.as("bob"))).toEqual(["once"]);
  });

  it("waits out a restart, and gives up once retryMs has passed", async () => {
    const hub = await startTestHub();
    const bus = hub.client({ transport, retryMs: 30_000 });
    await bus.roster();
    let sending: Promise<unknown> | undefined;
    await hub.restart(async () => {
      await expect(bus.call("status", {}, { retryMs: 30 })).rejects.toMatchObject({ code: "unavailable" });
      sending = bus.send({ to: "bob", payload: "meanwhile" });
    });
    await sending;
    expect(await mailOf(bus.as("bob"))).toEqual(["meanwhile"]);
  });

  it("rejects a refusal with its code, without retrying", async () => {
    const bus = (await startTestHub()).client({ transport, retryMs: Number.POSITIVE_INFINITY });
    const refusal = await bus.send({ to: "no spaces", payload: 1 }).catch((error) => error);
    expect(refusal).toBeInstanceOf(BusError);
    expect(refusal.code).toBe("invalid_request");
  });

  it("keeps 64-bit integers as bigints, and touches nothing that only looks like one", async () => {
    const hub = await startTestHub();
    const bus = hub.client({ transport, agent: "bob" });
    const payload = {
      ids: [2n ** 64n - 1n, -(2n ** 63n)],
      safe: 2 ** 53 - 1,
      text: '": 9007199254740993',
      real: 0.1 + 0.2,
    };
    await bus.send({ to: "bob", payload });
    await bus.send({ to: "bob", payload: new RawJson("1.50") });
    expect(await mailOf(bus)).toEqual([payload, 1.5]);
    const [, raw] = await mailOf(hub.client({ transport, agent: "bob", rawPayloads: true }));
    expect(raw).toMatchObject({ text: "1.50" });
  });

  it("ends a waiting call when it is aborted, or when the client closes", async () => {
    const bus = (await startTestHub()).client({ transport });
    const stop = new AbortController();
    const aborted = bus.receive({ wait_ms: 60_000 }, { signal: stop.signal });
    const closed = bus.receive({ wait_ms: 60_000 }).catch((error) => error);
    await bus.roster();
    stop.abort(new Error("enough"));
    await expect(aborted).rejects.toThrow("enough");
    await bus.close();
    expect(await closed).toBeInstanceOf(Error);
    await expect(bus.roster()).rejects.toThrow("closed");
  });

  it("lets a program end without closing it, but not while a call waits", async () => {
    const hub = await startTestHub();
    const program = `import { connect } from "agentbus";
      const bus = await connect({ agent: "bob", transport: "${transport}" });
      bus.receive({ wait_ms: 60000 }).then(({ messages }) => console.log(messages[0].payload));
      await bus.roster();
      console.log("waiting");`;
    const { said, ended } = startNode(["--input-type=module", "-e", program], { env: { AGENT_BUS_HOME: hub.home } });
    await said("stdout", "waiting");
    await hub.owner.send({ to: "bob", payload: "woken" });
    expect(await ended).toMatchObject({ code: 0, stdout: "waiting\nwoken\n" });
  });
});

describe("ask", () => {
  it("gives each question its own answer, and leaves other mail alone", async () => {
    const hub = await startTestHub();
    const [alice, bob] = [await hub.agent("alice"), await hub.agent("bob")];
    const answers = Promise.all([2, 3].map((payload) => alice.ask({ to: "bob", payload })));
    await bob.send({ to: "alice", payload: "unrelated" });
    const questions = [];
    for await (const question of bob.messages()) if (questions.unshift(question) === 2) break;
    for (const question of questions) await bob.reply(question, Number(question.payload) ** 2);
    expect((await answers).map(({ payload }) => payload)).toEqual([4, 9]);
    expect(await mailOf(alice)).toEqual(["unrelated", 9, 4]);
  });

  it("names the question when no answer comes in time, so that a late one can be found", async () => {
    const hub = await startTestHub({ realTime: true });
    const [alice, bob] = [await hub.agent("alice"), await hub.agent("bob")];
    const error = await alice.ask({ to: "bob", payload: "?" }, { timeoutMs: 20 }).catch((reason) => reason);
    expect(error).toBeInstanceOf(NoReply);
    await bob.send({ to: "alice", reply_to: error.msgGroup, payload: "late" });
    expect((await alice.call("peek", { reply_to: error.msgGroup })).reply?.payload).toBe("late");
  });
});

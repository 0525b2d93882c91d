import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { hubAndCommand, jsonLines, payloadsIn } from "./agentbus.ts";

describe("send", () => {
  it("takes text, JSON and standard input, and keeps 64-bit integers", async () => {
    const { agentbus } = await hubAndCommand();
    expect(await agentbus("send --as alice bob 42")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("stored for bob (not in the roster yet)"),
    });
    await agentbus("send --to bob -- -5");
    await agentbus("send bob", { input: "two\nlines\n" });
    await agentbus("send bob --data -", { input: '\ufeff{\r\n  "id": 9007199254740993\r\n}\r\n' });
    const received = await agentbus("receive --as bob --json");
    expect(payloadsIn(received).slice(0, 3)).toEqual(["42", "-5", "two\nlines\n"]);
    expect(received.stdout).toContain('"payload":{"id": 9007199254740993}}\n');
    expect(jsonLines(received.stdout)[0].sender).toBe("alice");
  });

  it("adds nothing when it is run again with its key", async () => {
    const { agentbus } = await hubAndCommand();
    await agentbus("send bob once --key k");
    expect((await agentbus("send bob once --key k")).stdout).toContain("was sent before");
    expect((await agentbus("send bob other --key k")).code).toBe(6);
    expect(payloadsIn(await agentbus("receive --as bob --json"))).toEqual(["once"]);
  });

  it("refuses what it cannot send as it was meant, and sends nothing", async () => {
    const { hub, agentbus } = await hubAndCommand();
    const slips: [string | string[], string, (string | Uint8Array)?][] = [
      ["send bob hello there", '"there" is one argument too many'],
      ["send --topic news bob hello", '"hello" is one argument too many'],
      ['send bob --data 1,"to":"eve"', "--data is not JSON"],
      ["send bob", "nothing to send"],
      ["send bob", "not UTF-8", new Uint8Array([0xff, 0xfe])],
      ["send bob", "524288", "x".repeat(600_000)],
      [["send", "--as", "", "bob", "hi"], "--as needs a value"],
    ];
    for (const [args, message, input] of slips) {
      expect(await agentbus(args, { input })).toEqual({
        code: 2,
        stdout: "",
        stderr: expect.stringContaining(message),
      });
    }
    expect((await hub.owner.call("stats", {})).unread).toBe(0);
  });
});

describe("receive", () => {
  it("acknowledges what it printed and no more, across batches", async () => {
    const { hub, agentbus } = await hubAndCommand({ config: { limits: { receive_messages: 2 } } });
    for (const payload of [1, 2, 3, 4, 5, 6]) await hub.owner.send({ to: "bob", payload });
    expect(payloadsIn(await agentbus("receive --as bob --json --keep"))).toEqual([1, 2]);
    expect(payloadsIn(await agentbus("receive --as bob --json --limit 3"))).toEqual([1, 2, 3]);
    expect(payloadsIn(await agentbus("receive --as bob --json"))).toEqual([4, 5, 6]);
    expect(await agentbus("receive --as bob")).toEqual({ code: 0, stdout: "", stderr: "No mail.\n" });
  });

  it("keeps the mail and ends quietly if its reader has gone", async () => {
    const { hub, agentbus, start } = await hubAndCommand();
    const { child, ended } = start("receive --as bob --wait 1m");
    child.stdout?.destroy();
    await hub.owner.send({ to: "bob", payload: "kept" });
    expect(await ended).toMatchObject({ code: 141, stderr: "" });
    expect(payloadsIn(await agentbus("receive --as bob --json"))).toEqual(["kept"]);
  });

  it.runIf(existsSync("/dev/full"))("keeps the mail if the disk is full, and writes it to a file later", async () => {
    const { hub, agentbus } = await hubAndCommand();
    await hub.owner.send({ to: "bob", payload: "kept" });
    const into = async (path: string) => {
      const file = openSync(path, "w");
      return agentbus("receive --as bob --json", { stdio: ["ignore", file, "pipe"] }).finally(() => closeSync(file));
    };
    expect(await into("/dev/full")).toMatchObject({ code: 1, stderr: expect.stringContaining("ENOSPC") });
    await into(join(hub.home, "mail"));
    expect(payloadsIn({ stdout: readFileSync(join(hub.home, "mail"), "utf8") })).toEqual(["kept"]);
    expect((await hub.owner.call("stats", {})).unread).toBe(0);
  });

  it("exits with 8 when a wait brings nothing", async () => {
    const { agentbus } = await hubAndCommand();
    expect(await agentbus("receive --as bob --wait 50ms")).toMatchObject({ code: 8, stdout: "" });
  });

  it("follows a mailbox across a restart, and stops on a signal with nothing left to repeat", async () => {
    const { hub, start } = await hubAndCommand();
    const { child, said, ended } = start("receive --as bob --follow --json");
    await hub.owner.send({ to: "bob", payload: "before" });
    await said("stdout", "before");
    await hub.restart();
    await hub.owner.send({ to: "bob", payload: "after" });
    await said("stdout", "after");
    child.kill("SIGINT");
    expect((await ended).code).toBe(0);
    expect(payloadsIn(await ended)).toEqual(["before", "after"]);
    expect((await hub.owner.call("stats", {})).unread).toBe(0);
  });
});

describe("topics", () => {
  it("subscribes with a replay, shows history, and unsubscribes", async () => {
    const { agentbus } = await hubAndCommand();
    await agentbus("send --topic builds.done early");
    expect((await agentbus("subscribe --as bob builds.> --replay 1h")).stdout).toContain("replayed 1 message");
    expect((await agentbus("send --topic builds.done late")).stdout).toContain("stored for 1 subscriber\n");
    expect((await agentbus("status")).stdout).toMatch(/Backend: +embedded[\s\S]*builds\.> +1/);
    expect(payloadsIn(await agentbus("receive --as bob --json"))).toEqual(["early", "late"]);
    expect(payloadsIn(await agentbus("history builds.* --after 5m --text LATE --json"))).toEqual(["late"]);
    expect((await agentbus("unsubscribe --as bob builds.>")).code).toBe(0);
    expect((await agentbus("unsubscribe --as bob builds.>")).code).toBe(5);
  });

  it("tails live traffic across a restart, and consumes nothing", async () => {
    const { hub, start } = await hubAndCommand();
    const { said, ended } = start("tail builds.> --direct --json --limit 2");
    await said("stderr", "Following");
    await hub.owner.send({ topic: "other", payload: "unseen" });
    await hub.owner.send({ to: "bob", payload: "before" });
    await said("stdout", "before");
    await hub.restart();
    await said("stderr", "Reconnected");
    await hub.owner.send({ topic: "builds.done", payload: "after" });
    expect(payloadsIn(await ended)).toEqual(["before", "after"]);
    expect((await hub.owner.call("stats", {})).unread).toBe(1);
  });

  it("tells how many messages a tail dropped", async () => {
    const { hub, start } = await hubAndCommand();
    const { child, said } = start("tail");
    await said("stderr", "Following");
    child.stdout?.pause();
    const bus = hub.client();
    await Promise.all(
      Array.from({ length: 25_000 }, (_, payload) => bus.send({ topic: "t", payload, ephemeral: true })),
    );
    child.stdout?.resume();
    expect(await said("stderr", "dropped here")).toMatch(/\d+ messages were dropped/);
  });
});

it("shows escapes, control and direction characters in users' text as text", async () => {
  const { hub, agentbus } = await hubAndCommand();
  const text = "a\u001b[2J\u009b\r\u202e\u0007\nforged";
  const eve = hub.owner.as("eve");
  await eve.register({ summary: text, provider: text, capabilities: [text] });
  await eve.send({ to: "bob", payload: text, meta: { [text]: text } });
  const { msg_group } = await eve.send({ to: "bob", payload: { text } });
  await hub.owner.as("bob").call("reject", { msg_group, reason: text });
  for (const args of ["roster", "history", "dlq list", "receive --as bob --keep", "roster --json", "call read_dlq"]) {
    const { stdout } = await agentbus(args);
    expect(stdout, args).toContain("\\u001b[2J\\u009b");
    expect(stdout.replaceAll("\n", ""), args).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
    expect(stdout, args).not.toMatch(/^forged/m);
  }
  expect(payloadsIn(await agentbus("receive --as bob --json"))).toEqual([text]);
});

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseDuration, parseSize } from "@agentbus/protocol";
import { ACTIONS } from "@agentbus/protocol/actions";
import fc from "fast-check";
import { expect, test } from "vitest";
import { loadConfig } from "../../packages/hub/src/config/load.ts";
import { readPolicy } from "../../packages/hub/src/config/policy-file.ts";
import { ConfigError } from "../../packages/hub/src/config/yaml-file.ts";
import { claimPattern, taskTopic } from "../../packages/protocol/src/task-topics.ts";
import { holds } from "../support/property.ts";
import { openStream } from "../support/raw-stream.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub } from "../support/test-hub.ts";
import { altered, asText, errorsLogged, madeOf, oddValue, samples } from "./fuzz-cases.ts";

test("any frame is answered, never with an internal error, and the stream stays open", async () => {
  const hub = await startTestHub();
  const stream = await openStream(hub.url, hub.engine.owner.token);
  const valid = [
    { action: "send", to: "bob", payload: 1, meta: {}, idempotency_key: "k" },
    { action: "subscribe", topic: "a.*", replay_recent: true },
    { action: "receive", limit: 1 },
    { action: "history", text: "a" },
    { action: "lock", paths: ["src/**"] },
    { action: "dispatch", objective: "work", priority: "low" },
    { action: "register", capabilities: ["c"] },
  ];
  const call = altered(valid, ["call", "agent_id", "tenant", "since", "after", "reply_to", "scope", "claim_by"]);
  const outcomes = new Set<string>();
  for (const frame of samples(asText(call.map((one) => [one])), 1500)) {
    const { error } = await stream.ask(frame);
    expect(error?.code, frame).not.toBe("internal");
    outcomes.add(error?.code ?? "ok");
  }
  expect([...outcomes]).toEqual(expect.arrayContaining(["ok", "invalid_request"]));
  expect(errorsLogged(hub)).toEqual([]);
});

test("any policy file gives rules, or an error that names the file", () => {
  const file = join(tempFolder(), "policy.yaml");
  const valid = [
    { action: "bus.send", agent: "intern-*", topic: "prod.>", effect: "deny" },
    { action: "bus.send", to: "*@paris", scope: "commons", tenant: "red", effect: "allow", rate: "5/10s" },
  ];
  let read = 0;
  for (const text of samples(asText(altered(valid, ["other"]).map((rule) => ({ rules: [rule] }))), 1000)) {
    writeFileSync(file, text);
    try {
      read += readPolicy(file).length;
    } catch (error) {
      expect(error, text).toBeInstanceOf(ConfigError);
      expect((error as Error).message, text).toContain(file);
    }
  }
  expect(read).toBeGreaterThan(50);
});

test("any config file gives settings, or an error that names the file", () => {
  const home = tempFolder();
  const file = join(home, "config.yaml");
  const sections = {
    limits: altered([{ payload_bytes: "2 MiB", nesting: 8, wait_ms: "1_000" }], []),
    retention: altered([{ unread: "7d", presence: "90s" }], []),
    peers: altered(
      [{ id: "paris", key: "k".repeat(43), url: "https://paris.example.org", timeout: "5s" }],
      ["tls", "export"],
    ).map((peer) => [peer]),
  };
  const top = altered(
    [{ port: 7700, hub_id: "berlin", zones: ["edge"] }],
    ["tls", "issuers", "redis", "kafka", "nats_bridge", "policy"],
  );
  let read = 0;
  for (const text of samples(asText(fc.oneof(top, fc.record(sections, { requiredKeys: [] }))), 1000)) {
    writeFileSync(file, text);
    try {
      loadConfig({ env: { AGENT_BUS_HOME: home } });
      read++;
    } catch (error) {
      expect(error, text).toBeInstanceOf(ConfigError);
      expect((error as Error).message, text).toContain(file);
    }
  }
  expect(read).toBeGreaterThan(50);
});

test("a length of time or a size is read just when it is one number and one unit, and as their product", () => {
  const times = { ms: 1, s: 1e3, min: 6e4, h: 36e5, days: 864e5 };
  const sizes = { b: 1, kB: 1e3, MB: 1e6, KiB: 2 ** 10, GiB: 2 ** 30 };
  const space = fc.constantFrom("", " ", "\t ");
  for (const [parse, own] of [
    [parseDuration, times],
    [parseSize, sizes],
  ] as const) {
    const unit = fc.constantFrom(...Object.entries({ ...times, ...sizes }));
    const flaw = fc.constantFrom("-", "+", "x", ",", "..", "1e", "\0", "٣");
    holds(
      fc.property(fc.nat(4e6), space, unit, flaw, fc.nat(), (quarters, gap, [name, factor], stray, at) => {
        const text = `${gap}${quarters / 4}${gap}${at % 2 ? name.toUpperCase() : name}${gap}`;
        expect(parse(text)).toBe(name in own ? Math.round((quarters / 4) * factor) : undefined);
        expect(parse(text.slice(0, at % text.length) + stray + text.slice(at % text.length))).toBeUndefined();
      }),
    );
  }
});

test("a task's topic is taken just when it has six segments and ends in pending, and a claim's pattern when one fits it", () => {
  const segment = fc.oneof(
    { arbitrary: fc.constantFrom("a", "é", "pending", "pending", "*"), weight: 9 },
    fc.constantFrom(">", "", "a b", "a*"),
  );
  const isTaken = (check: (text: string) => string, text: string) => {
    try {
      return check(text) === text;
    } catch (error) {
      expect(error, text).toMatchObject({ code: "invalid_request" });
      return false;
    }
  };
  const cases = samples(fc.array(segment, { minLength: 4, maxLength: 7 }), 3000).map((parts) => parts.join("."));
  const topics = cases.filter((text) => isTaken(taskTopic, text));
  expect(topics).toEqual(cases.filter((text) => /^((a|é|pending)\.){5}pending$/.test(text)));
  const claimable = /^((a|é|pending|\*)\.){5}(pending|\*)$|^((a|é|pending|\*)\.){0,5}>$/;
  expect(cases.filter((text) => isTaken(claimPattern, text))).toEqual(cases.filter((text) => claimable.test(text)));
  expect(topics.length).toBeGreaterThan(20);
});

test("any lock path is refused, or stays in the project, conflicts with itself and is released as it is listed", async () => {
  const hub = await startTestHub();
  const [alice, bob] = [hub.client({ agent: "alice" }), hub.client({ agent: "bob" })];
  let taken = 0;
  for (const text of samples(
    madeOf(["a", "B", "e\u0301", "/", "/", "\\", ".", "..", "*", "**", "c:", "?", "{", ",", " "]),
    400,
  )) {
    const reply = await alice
      .call("lock", { paths: [text] })
      .catch((error) => void expect(error, text).toMatchObject({ code: "invalid_request" }));
    if (!reply) continue;
    const path = reply.locks[0]?.path as string;
    expect(
      path.split("/").filter((part) => ["", ".", ".."].includes(part)),
      text,
    ).toEqual([]);
    await expect(bob.call("lock", { paths: [text] }), text).rejects.toMatchObject({ code: "conflict" });
    expect(await alice.call("unlock", { paths: [path] }), text).toMatchObject({ released: 1 });
    taken++;
  }
  expect(taken).toBeGreaterThan(100);
});

test("no parameter of any action, however odd, causes an internal error", async () => {
  const hub = await startTestHub();
  const stream = await openStream(hub.url, await hub.token("fuzzer", { roles: ["agent", "operator"] }));
  const { msg_group } = await hub.owner.send({ to: "fuzzer", payload: 1 });
  const { task } = await hub.owner.call("dispatch", { objective: "work" });
  const value = fc.oneof(
    oddValue,
    fc.constantFrom("a", "1d", 1, true, ["a"], msg_group, task.task_id, "2030-01-31T17:00:00Z"),
  );
  for (const [action, { input }] of Object.entries(ACTIONS)) {
    // A wait would never end on this clock, and the other two name who calls.
    const keys = Object.entries(input.shape as Record<string, { isOptional(): boolean }>).filter(
      ([key]) => !["wait_ms", "sender", "tenant"].includes(key),
    );
    const requiredKeys = keys.filter(([, field]) => !field.isOptional()).map(([key]) => key);
    const required = fc.record(Object.fromEntries(requiredKeys.map((key) => [key, value])));
    const more = fc.dictionary(fc.constantFrom(...keys.map(([key]) => key)), value, { maxKeys: 2 });
    for (const parts of samples(fc.tuple(required, more), 60)) {
      const frame = JSON.stringify(Object.assign({ action }, ...parts));
      expect((await stream.ask(frame)).error?.code ?? "ok", frame).not.toMatch(/internal|unauthenticated/);
    }
  }
  expect(errorsLogged(hub)).toEqual([]);
});

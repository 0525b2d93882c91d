import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readPolicy } from "../../packages/hub/src/config/policy-file.ts";
import { ConfigError } from "../../packages/hub/src/config/yaml-file.ts";
import { openStream } from "../support/raw-stream.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub } from "../support/test-hub.ts";

const samples = <T>(cases: fc.Arbitrary<T>, numRuns: number) =>
  fc.sample(cases, { seed: Number(process.env.PROPERTY_SEED ?? 1), numRuns });

const oddValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2, stringUnit: "binary" }),
  fc.constantFrom("", "*", ">", "a..b", "a@b@c", "\ud800", "__proto__", -1, 2 ** 53, { toString: 1 }, [[]]),
);

/** One of these objects, with up to two members set to something odd. */
const altered = (valid: object[], moreKeys: string[]) =>
  fc
    .tuple(
      fc.constantFrom(...valid),
      fc.dictionary(fc.constantFrom(...valid.flatMap(Object.keys), ...moreKeys), oddValue, { maxKeys: 2 }),
    )
    .map(([base, changes]) => ({ ...base, ...changes }));

/** Such a value as JSON, half of the time with a few characters cut out or put in. */
const asText = (value: fc.Arbitrary<unknown>) => {
  const slip = fc.tuple(fc.nat(), fc.nat(3), fc.constantFrom("", ...'"\\{}[],:*&!#|-0 \n\0é'));
  return fc.tuple(value, fc.option(slip, { freq: 2 })).map(([given, slipped]) => {
    const text = JSON.stringify(given);
    if (!slipped) return text;
    const place = slipped[0] % text.length;
    return text.slice(0, place) + slipped[2] + text.slice(place + slipped[1]);
  });
};

const errorsLogged = ({ logs }: Awaited<ReturnType<typeof startTestHub>>) => logs.filter(({ level }) => level >= 50);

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

test("any CloudEvent is stored once or refused as the sender's fault", async () => {
  const hub = await startTestHub();
  const event = { specversion: "1.0", source: "/ci", type: "build.done", data: { a: 1 }, time: "2030-01-31T17:00:00Z" };
  const events = asText(altered([{ id: "ID", ...event }], ["data_base64", "subject", "datacontenttype", "ext"]));
  const stored = new Set<string>();
  const reader = hub.owner.as("reader");
  await reader.subscribe({ topic: ">" });
  for (const [index, text] of samples(events, 500).entries()) {
    const response = await fetch(`${hub.url}/events`, {
      method: "POST",
      headers: { authorization: `Bearer ${hub.engine.owner.token}`, "content-type": "application/cloudevents+json" },
      body: text.replace("ID", `e${index}`),
    });
    const { msg_group } = (await response.json()) as { msg_group: string };
    expect(response.status, text).toBeLessThan(500);
    if (response.ok) stored.add(msg_group);
  }
  expect(stored.size).toBeGreaterThan(50);
  expect((await reader.receive()).messages.map(({ msg_group }) => msg_group)).toEqual([...stored]);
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

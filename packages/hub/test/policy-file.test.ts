import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SHIPPED_RULES } from "@agentbus/core";
import { expect, test } from "vitest";
import { eventually, refusal } from "../../../test/behaviour/steps.ts";
import { tempFolder } from "../../../test/support/temp-folder.ts";
import { startTestHub } from "../../../test/support/test-hub.ts";

async function startWith(content: string) {
  const file = join(tempFolder(), "policy.yaml");
  writeFileSync(file, content);
  const hub = await startTestHub({ env: { AGENT_BUS_POLICY: file } });
  return { hub, file, rules: hub.engine.context.policy.rules };
}

const ruleFile = (rule: string) => `rules:\n  - { action: bus.claim, effect: allow }\n  - { ${rule} }\n`;

test("the example file is the shipped policy", async () => {
  const example = readFileSync(new URL("../../../config/policy.example.yaml", import.meta.url), "utf8");
  expect((await startWith(example)).rules).toEqual(SHIPPED_RULES);
});

test("a file as Windows and people write it reads like a clean one", async () => {
  const { rules } = await startWith(
    '\ufeffrules:\r\n\r\n- action: Bus.Send \r\n  agent: "Intern-*"\r\n  effect: DENY\r\n',
  );
  expect(rules).toEqual([{ action: "bus.send", agent: "intern-*", effect: "deny" }]);
});

test.each([
  ["", /policy.yaml: "rules" is missing/],
  [ruleFile("action: bus.snd, effect: deny"), /policy.yaml:3: "rules\[1\].action".*did you mean "bus.send"/],
  [ruleFile("action: bus.send, agnet: a, effect: deny"), /policy.yaml:3: .*did you mean "agent"/],
  [ruleFile("action: bus.send"), /policy.yaml:3: "rules\[1\].effect" is missing/],
  [ruleFile("action: bus.send, agent: , effect: allow"), /policy.yaml:3: "rules\[1\].agent"/],
  [ruleFile("action: bus.send, topic: 'prod*', effect: deny"), /policy.yaml:3: .*one whole segment/],
  [ruleFile("action: bus.send, effect: allow, rate: fast"), /policy.yaml:3: .*such as 100\/min/],
  [ruleFile("action: bus.send, effect: approve"), /policy.yaml:3: .*dispatches only/],
  [ruleFile("action: *, effect: deny"), /policy.yaml:3: .*put quotes around/],
  // These would deny nothing, and nobody would notice.
  [ruleFile("action: bus.send, agent: 'alice, bob', effect: deny"), /policy.yaml:3: .*"alice, bob" fits no name/],
  [ruleFile("action: bus.send, to: 'intern-?', effect: deny"), /policy.yaml:3: .*"intern-\?" fits no name/],
  [ruleFile("action: bus.subscribe, to: bob, effect: deny"), /policy.yaml:3: .*never matches/],
])("a broken policy stops the start, and names the line and the fix: %j", async (content, message) => {
  await expect(startWith(content)).rejects.toThrow(message);
});

test("a changed file reloads by itself, and a broken or deleted one leaves the last good policy", async () => {
  const { hub, file } = await startWith(ruleFile("action: bus.send, effect: allow"));
  const isDenied = () =>
    expect(hub.owner.send({ to: "bob", payload: 1 })).rejects.toMatchObject(refusal("policy_denied"));
  const complains = (words: string) =>
    eventually(() => expect(hub.logs.at(-1)?.msg).toMatch(new RegExp(`kept the last good policy.*${words}`)));
  writeFileSync(`${file}.new`, ruleFile("action: bus.send, effect: deny"));
  renameSync(`${file}.new`, file);
  await eventually(isDenied);

  writeFileSync(file, ruleFile("action: bus.send, effect: alow"));
  await complains("alow");
  await isDenied();
  rmSync(file);
  await complains("cannot read");
  await isDenied();
  writeFileSync(file, ruleFile("action: bus.send, effect: allow"));
  await eventually(() => hub.owner.send({ to: "bob", payload: 1 }));
});

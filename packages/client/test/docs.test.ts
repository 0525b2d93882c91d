import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { startNode } from "../../../test/cli/agentbus.ts";
import { startTestHub } from "../../../test/support/test-hub.ts";

const manual = readFileSync(new URL("../../../docs/sdk.md", import.meta.url), "utf8");
const examples = manual.split(/^## /m).flatMap((section) => {
  const [title] = section.split("\n");
  return [...section.matchAll(/```js\n(.*?)```/gs)].map(([, program = ""]) => ({ title, program }));
});

it("finds the manual's examples", () => {
  expect(examples.length).toBeGreaterThan(4);
});

it.each(examples)("the example under $title prints what its comments say", async ({ program }) => {
  const hub = await startTestHub({ realTime: true });
  const stdout = [...program.matchAll(/console\.log.* \/\/ (.*)/g)].map(([, line]) => `${line}\n`).join("");
  expect(stdout).not.toBe("");
  const { ended } = startNode(["--input-type=module", "-e", program], { env: { AGENT_BUS_HOME: hub.home } });
  expect(await ended).toEqual({ code: 0, stdout, stderr: "" });
});

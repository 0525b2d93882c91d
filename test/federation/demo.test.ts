import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { startNode } from "../cli/agentbus.ts";

it("the demo shows a message crossing, a private one staying home, and a catch-up", async () => {
  const demo = fileURLToPath(new URL("../../scripts/demo.ts", import.meta.url));
  const { code, stdout, stderr } = await startNode(["--import", "tsx", demo]).ended;
  expect(code, stderr).toBe(0);
  const gotInTokyo = [...stdout.matchAll(/taro@tokyo +gets +"(.*)" from alice@berlin \(berlin → paris → tokyo\)/g)];
  expect(gotInTokyo.map(([, payload]) => payload)).toEqual([
    "release 2.0 is out",
    "bulletin 1",
    "bulletin 2",
    "bulletin 3",
  ]);
  expect(stdout).toMatch(/taro@tokyo +has 0 messages/);
});

import { expect, test } from "vitest";
import { runRounds } from "./rounds.ts";
import { oneHub } from "./targets.ts";

test("mail and tasks on the embedded backend outlast a short run of random faults", async () => {
  const { faults, doubts } = await runRounds(await oneHub(), { faults: 12, seed: 1 });
  expect(faults).toBe(12);
  expect(doubts).toBeGreaterThan(0);
});

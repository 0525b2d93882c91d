import { test } from "vitest";
import { everyTaskEndsOnce } from "./kills.ts";

test("with workers and the hub killed, each task ends once and its dispatcher hears of it", async () => {
  await everyTaskEndsOnce({ tasks: 300, kills: 4, seed: 1 });
}, 120_000);

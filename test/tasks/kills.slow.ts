import { expect, onTestFinished, test } from "vitest";
import { startBroker } from "../brokers/index.ts";
import { everyTaskEndsOnce } from "./kills.ts";

test.each(["embedded", "redis"] as const)(
  "on %s, with workers and the hub killed at random, 5,000 tasks each end once",
  async (backend) => {
    const broker = backend === "embedded" ? undefined : await startBroker(backend);
    onTestFinished(() => broker?.stop());
    const tasks = await everyTaskEndsOnce({ tasks: 5000, kills: 20, seed: 5, env: broker?.env });
    const interrupted = tasks.filter(({ attempts }) => attempts?.some(({ outcome }) => outcome === "lease_expired"));
    expect(interrupted.length).toBeGreaterThan(0);
  },
  300_000,
);

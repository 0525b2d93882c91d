import { DAY } from "@agentbus/protocol";
import { expect, it } from "vitest";
import { range } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { startTestHub } from "../support/test-hub.ts";
import { shows, withChromium } from "./browser.ts";

describeWith("chromium", "the console on a large hub", () => {
  const { signedIn } = withChromium();

  it("pages through 10,000 agents and 100,000 dead letters, and prints how long each step took", async () => {
    const hub = await startTestHub();
    const bus = hub.client();
    await Promise.all(range(100_000).map((order) => bus.send({ to: `old-${order % 10}`, payload: `order ${order}.` })));
    await hub.pass(31 * DAY);
    while ((await bus.call("read_dlq", { limit: 1 })).counts.expired !== 100_000) await hub.pass(1);
    await Promise.all(
      range(10_000).flatMap((n) => [bus.as(`a${n}`).register(), bus.send({ to: `a${n}`, payload: n })]),
    );

    const page = await signedIn(hub);
    const main = page.locator("main");
    const took: Record<string, number> = {};
    async function step(name: string, act: () => Promise<unknown>, text: string) {
      const started = performance.now();
      await act();
      await shows(main, text);
      took[name] = Math.round(performance.now() - started);
      expect(await main.getByRole("row").count()).toBeLessThanOrEqual(101);
    }
    await step("open agents", () => page.keyboard.type("ga"), "a1000");
    await step("search agents", () => page.getByRole("searchbox").fill("a9999"), "a9999");
    await step("open dead letters", () => page.keyboard.press("Tab").then(() => page.keyboard.type("gd")), "order ");
    await step("search every body", () => page.getByLabel("Search dead letters").fill("order 99999."), "order 99999.");
    await step("clear the search", () => page.getByLabel("Search dead letters").fill(""), "Next");
    await step("preview all", () => page.getByRole("button", { name: "Redrive all" }).click(), "Redrive 100,000");
    process.stdout.write(`${JSON.stringify(took)}\n`);
  }, 240_000);
});

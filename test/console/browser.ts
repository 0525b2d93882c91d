import { type Browser, chromium, type Locator } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { programPath } from "../brokers/programs.ts";
import type { TestHub } from "../support/test-hub.ts";

/** One Chromium for a group of tests. A test fails if its page throws, breaks the CSP or asks any other address. */
export function withChromium() {
  let browser: Browser;
  beforeAll(async () => {
    const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
    browser = await chromium.launch({ executablePath: programPath("chromium", "bin/chromium"), args });
  });
  afterAll(() => browser?.close());

  async function newPage(hub: TestHub) {
    const page = await browser.newPage({ viewport: { width: 1360, height: 820 } });
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => /Content.Security|Trusted/i.test(line.text()) && faults.push(line.text()));
    page.on(
      "request",
      (sent) => sent.url().startsWith(hub.url) || sent.url().startsWith("file:") || faults.push(sent.url()),
    );
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    return page;
  }

  async function signedIn(hub: TestHub, path = "") {
    const page = await newPage(hub);
    await page.goto(`${hub.url}/console#/${path}`);
    await page.getByLabel("Token").fill(await hub.token("ops", { roles: ["operator"] }));
    await page.getByRole("button", { name: "Sign in" }).click();
    await shows(page.getByLabel("Connection"), "Live");
    return page;
  }
  return { newPage, signedIn };
}

export const shows = (part: Locator, text: string) => part.getByText(text).first().waitFor();

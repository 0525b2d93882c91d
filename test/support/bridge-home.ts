import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { findLocalHub } from "@agentbus/client";
import { onTestFinished, vi } from "vitest";
import { freePort } from "./free-port.ts";
import { tempFolder } from "./temp-folder.ts";

/** A home with no hub yet. The hub that a bridge starts there listens on a free port, and is ended with the test. */
export async function bridgeHome() {
  const home = tempFolder();
  const port = await freePort();
  writeFileSync(join(home, "config.yaml"), `port: ${port}\n`);
  async function killHub() {
    const hub = await findLocalHub(home);
    if (!hub) return;
    process.kill(hub.pid, "SIGKILL");
    await vi.waitUntil(async () => (await findLocalHub(home))?.pid !== hub.pid, { timeout: 30_000 });
  }
  onTestFinished(killHub);
  return { home, url: `http://127.0.0.1:${port}`, killHub };
}

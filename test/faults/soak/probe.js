// Loaded into the hub under soak. On SIGUSR2 it collects garbage and writes what the process still holds.
import { readdirSync } from "node:fs";

process.on("SIGUSR2", () => {
  globalThis.gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  const { user, system } = process.cpuUsage();
  const handles = readdirSync("/dev/fd").length + process.getActiveResourcesInfo().length;
  const held = { heap: heapUsed + external, rss, handles, cpuSeconds: (user + system) / 1e6 };
  process.stderr.write(`probe ${JSON.stringify(held)}\n`);
});

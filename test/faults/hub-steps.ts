import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ConnectOptions, createClient } from "@agentbus/client";
import { MIB } from "@agentbus/protocol";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { HubProcess, type HubProcessOptions } from "../support/hub-process.ts";
import { tempFolder } from "../support/temp-folder.ts";

export type RunningHub = ReturnType<typeof withSteps>;

/** The options of a hub that dies if it keeps too much. */
export const heapOf = (mib: number) => ({ nodeArgs: [`--max-old-space-size=${mib}`] });
export const SMALL_HEAP = heapOf(200);

/** A hub process that is killed when the test ends. `config` is the content of its config.yaml. */
export async function runHub({
  home = tempFolder(),
  config,
  ...options
}: Partial<HubProcessOptions> & { config?: object } = {}) {
  if (config) writeFileSync(join(home, "config.yaml"), stringify(config));
  const hub = await HubProcess.start({ home, ...options });
  onTestFinished(async () => void (await hub.kill()));
  return withSteps(hub);
}

export function withSteps(hub: HubProcess) {
  return Object.assign(hub, {
    /** A client with the owner's token, which does not retry unless told to. */
    client(more: ConnectOptions = {}) {
      const bus = createClient({ url: hub.url, token: hub.ownerToken, retryMs: 0, env: {}, ...more });
      onTestFinished(() => bus.close());
      return bus;
    },
    readiness: async () => (await fetch(`${hub.url}/readyz`, { headers: { connection: "close" } })).status,
    /** The most memory that it has held so far. Linux only. */
    peakMib: () => (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${hub.pid}/status`, "utf8"))?.[1]) * 1024) / MIB,
  });
}

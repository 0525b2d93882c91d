import { type AgentBus, type ConnectOptions, createClient, NoLocalHub } from "@agentbus/client";
import { BusError, errorMessage, type Finding } from "@agentbus/protocol";
import type { Config } from "../../config/load.ts";
import { attempt, failure, fine } from "./findings.ts";
import { checkFiles } from "./home.ts";
import { checkRunning } from "./running.ts";
import { checkStopped } from "./stopped.ts";

async function checkHub(options: ConnectOptions, config: Config | undefined, mayStart: boolean): Promise<Finding[]> {
  const bus: AgentBus = createClient({ ...options, transport: "http", retryMs: 0 });
  try {
    const findings = await checkRunning(bus);
    return [fine("hub", "it answers"), ...findings];
  } catch (error) {
    if (error instanceof NoLocalHub && config && mayStart) return checkStopped(config, options.tenant, checkRunning);
    const isToken = error instanceof BusError && ["unauthenticated", "forbidden"].includes(error.code);
    const fix = isToken ? "get a new token from `agentbus token create`" : "check the hub's address, and that it runs";
    return [
      failure("hub", errorMessage(error), error instanceof NoLocalHub ? "mend the above, then: agentbus serve" : fix),
    ];
  }
}

/** Every check of one hub. `readConfig` gives its home's settings, and is left out for a hub on another machine. */
export async function examineHub(options: ConnectOptions, readConfig?: () => Config): Promise<Finding[]> {
  let config: Config | undefined;
  const files = await attempt("config", "mend that setting: a hub does not start with it", () => {
    config = readConfig?.();
    return config ? checkFiles(config) : [];
  });
  // A start would only repeat what is wrong with the policy.
  const mayStart = !files.some(({ check, level }) => check === "policy" && level === "fail");
  return [...files, ...(await checkHub(options, config, mayStart))];
}

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { AGENTBUS, cleanEnvironment } from "../../test/support/hub-process.ts";

export const HOOK_ARGS = ["hook", "claude"];

export function hookInput(hook_event_name: string, more: object = {}): string {
  return JSON.stringify({ session_id: "bench", hook_event_name, ...more });
}

/** Makes this process a host with a live bridge, so that a hook goes all the way to the hub. The bridge ends with it. */
export async function startBridge(home: string): Promise<void> {
  const env = cleanEnvironment({ AGENT_BUS_HOME: home });
  const bridge = spawn(process.execPath, [AGENTBUS, "mcp", "--host", "claude"], {
    env,
    stdio: ["pipe", "pipe", "ignore"],
  });
  bridge.stdin.write('{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"bus_join"}}\n');
  await once(bridge.stdout, "data");
  const answer = execFileSync(process.execPath, [AGENTBUS, ...HOOK_ARGS], { env, input: hookInput("SessionStart") });
  if (!answer.includes("Your name")) throw new Error("the hook does not reach the bridge");
}

import { existsSync } from "node:fs";
import { quote } from "@agentbus/protocol";
import { BrokerRefused } from "../broker/start-checks.ts";
import { databaseFile, HomeLogs, type StorageOptions } from "../home-logs.ts";
import { currentBackend } from "./backend-record.ts";

/** A store with this row is not the hub's own: its rows have moved on, or have not all arrived. It says where to look. */
export const ELSEWHERE = "state/elsewhere";

/** Whether the home's database holds a hub's state, has handed it to Redis, or never had any. */
export async function stateInHome(options: StorageOptions): Promise<"here" | "moved" | "none"> {
  if (!existsSync(databaseFile(options.home))) return "none";
  const { state } = new HomeLogs({ ...options, lease: undefined });
  try {
    if ((await state.get([ELSEWHERE]))[0] !== undefined) return "moved";
    return (await currentBackend(state)) ? "here" : "none";
  } finally {
    await state.close();
  }
}

export async function refuseIfStateMoved({ state, options: { lease, home, hubId } }: HomeLogs): Promise<void> {
  if ((await state.get([ELSEWHERE]))[0] === undefined) return;
  throw new BrokerRefused(
    lease
      ? `Redis does not hold the whole state of hub ${quote(hubId)}: run \`agentbus migrate --state redis\` in the ` +
          "home that has it, or leave AGENT_BUS_STATE_URL out there"
      : `the state of ${home} has moved to Redis: set AGENT_BUS_STATE_URL, and to bring it back run ` +
          "`agentbus migrate --state sqlite`",
  );
}

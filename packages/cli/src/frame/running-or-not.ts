import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type AgentBus, NoLocalHub } from "@agentbus/client";
import { HOME_FILES, SECOND, systemClock } from "@agentbus/protocol";
import { type ConnectionFlags, clientFor, homeOf, urlOf } from "./connection.ts";

/** As long as a hub may take to start. */
const HOME_BUSY_MS = 20 * SECOND;
const POLL_MS = 100;

type Work<Result> = (bus: AgentBus) => Promise<Result>;
type Flags = ConnectionFlags & { config?: string };

async function inProcess<Result>({ home, config, tenant }: Flags, work: Work<Result>): Promise<Result> {
  const { createLogger, inProcessClient, openEngine } = await import("@agentbus/hub");
  const { configFor } = await import("./hub-config.ts");
  const engine = await openEngine({
    config: configFor({ home, config }),
    clock: systemClock,
    logger: createLogger("error"),
    isolated: true,
  });
  try {
    return await work(inProcessClient(engine.doors, engine.owner.credential, { tenant, rawPayloads: true }));
  } finally {
    await engine.close();
  }
}

/** Does `work` through the hub. If that is the home's and is not running, the owner opens the home for it instead. */
export async function runningOrNot<Result>(
  flags: Flags,
  work: Work<Result>,
  { makeHome = false } = {},
): Promise<Result> {
  const asOwner = !urlOf(flags) && !(flags.token ?? process.env.AGENT_BUS_TOKEN?.trim());
  const mayOpen = asOwner && (makeHome || existsSync(join(homeOf(flags), HOME_FILES.ownerToken)));
  for (const deadline = performance.now() + HOME_BUSY_MS; ; await sleep(POLL_MS)) {
    try {
      return await work(clientFor(flags));
    } catch (error) {
      if (!(mayOpen && error instanceof NoLocalHub)) throw error;
    }
    try {
      return await inProcess(flags, work);
    } catch (error) {
      // A hub that is starting or stopping holds the home, or another command like this one does.
      if ((error as Error).name !== "HomeInUse" || performance.now() > deadline) throw error;
    }
  }
}

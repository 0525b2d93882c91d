import type { Context } from "@agentbus/core";
import { type Finding, formatSize, GIB, MINUTE, randomTag } from "@agentbus/protocol";
import { attempt, failure, fine, warning } from "./findings.ts";

const SLOW_WRITE_MS = 1000;

export function checkDisk(free: number, reserve: number): Finding {
  const room = `${formatSize(free)} free`;
  const fix = "free space on the home's disk, or shorten retention.journal";
  if (free < reserve)
    return failure("disk", `${room}, under the reserve of ${formatSize(reserve)}, so sends are refused`, fix);
  if (free < reserve + GIB) return warning("disk", `${room}: sends stop at ${formatSize(reserve)}`, fix);
  return fine("disk", room);
}

export function checkLogFiles({ storage }: Context): Finding[] {
  const strays = storage.strayFiles();
  if (strays.length === 0) return [];
  const message = `the files ${strays.join(" and ")} in the home belong to an earlier hub.db, and are neither read nor trimmed`;
  return [warning("log files", message, "stop the hub and put that hub.db back, or delete them to give up its mail")];
}

export function checkBackend({ storage: { backend, log } }: Context): Finding {
  const { survives_restart, survives_power_loss, summary } = log.durability;
  if (log.outage) {
    return failure(
      "backend",
      `${backend} cannot store messages: ${log.outage}`,
      "bring it back: the hub then resumes by itself",
    );
  }
  if (survives_power_loss) return fine("backend", `${backend}. ${summary}`);
  const fix = survives_restart
    ? `have the broker sync before it confirms (docs/backends/${backend}.md), unless you accept that risk`
    : "set AGENT_BUS_LOG_BACKEND to embedded or a durable broker";
  return warning("backend", `${backend}. ${summary}`, fix);
}

export function checkState({ storage, clock }: Context): Promise<Finding[]> {
  return attempt("state store", "mend the disk, or the Redis server at AGENT_BUS_STATE_URL", async () => {
    const probe = { key: `probe/${randomTag()}`, value: randomTag(), expires: clock.now() + MINUTE };
    const start = performance.now();
    await storage.commit({ stateWrites: [probe] });
    const [read] = await storage.state.get([probe.key]);
    const ms = performance.now() - start;
    if (read !== probe.value) throw new Error("a value that was just written did not come back");
    const message = `a write and a read took ${ms.toFixed(1)} ms`;
    if (ms < SLOW_WRITE_MS) return [fine("state store", message)];
    return [warning("state store", message, "look for what else keeps its disk or server busy")];
  });
}

import { BusError } from "@agentbus/protocol";
import type { Context } from "./context.ts";

export function isDiskLow({ storage, limits }: Context): boolean {
  return storage.freeBytes() < limits.disk_reserve_bytes;
}

export function lowDisk({ limits }: Context): BusError {
  return new BusError(
    "unavailable",
    `the hub's disk has less than its reserve of ${limits.disk_reserve_bytes} bytes free, so it takes no new messages: free some space`,
  );
}

/** Why the hub cannot store messages now, if it cannot, in words that are fit for a caller without a token. */
export function whyNotReady(context: Context): string | undefined {
  const { log, backend } = context.storage;
  if (log.outage) return `the ${backend} log backend is unavailable`;
  return isDiskLow(context) ? "the disk is nearly full" : undefined;
}

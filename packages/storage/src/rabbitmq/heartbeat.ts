import { SECOND } from "@agentbus/protocol";
import type { Fence } from "../backend.ts";
import type { BrokerUrl } from "../broker/address.ts";

/** Short, because the broker holds a silent connection's deliveries for two to three of these. */
const USUAL_SECONDS = 3;

/** The heartbeat in seconds. Under a lease the broker must drop a paused holder about when the lease runs out. */
export function heartbeatOf({ url }: BrokerUrl, fence: Pick<Fence, "ms"> | undefined): number {
  const given = url.searchParams.get("heartbeat");
  if (!fence) return Number(given ?? USUAL_SECONDS);
  const longest = Math.max(1, Math.floor(fence.ms / 2 / SECOND));
  return Number(given) > 0 ? Math.min(Number(given), longest) : longest;
}

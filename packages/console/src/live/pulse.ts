import type { AgentBus } from "@agentbus/client/browser";
import { MINUTE, type Output, SECOND } from "@agentbus/protocol";
import { createContext } from "preact";
import { useContext, useEffect, useMemo, useRef } from "preact/hooks";
import { type Live, refreshAll, useLive } from "./use-live.ts";

export const KEPT_MS = 15 * MINUTE;
/** Readings further apart than this have a gap between them. */
export const GAP_MS = 20 * SECOND;
const SHORTEST_STEP_MS = SECOND;
const DEEPEST = 6;
const APPROVALS_COUNTED = 20;

const COUNTERS = ["accepted", "delivered", "acknowledged", "refused"] as const;

export interface Reading {
  status: Output<"status">;
  stats: Output<"stats">;
  links: Output<"list_hubs">["hubs"];
  approvals: number;
}

/** Rates are per second, and missing where there is no earlier reading of the same run of the hub. */
export type Sample = { time: number; unread: number; dead_letters: number } & Partial<
  Record<(typeof COUNTERS)[number], number>
>;

/** What the console keeps reading, whichever page is open. */
interface Pulse extends Live<Reading> {
  samples: Sample[];
  /** How far the hub's clock is ahead of this browser's. */
  skewMs: number;
}

export const PulseContext = createContext<Pulse>({ samples: [], skewMs: 0 });

export const usePulse = (): Pulse => useContext(PulseContext);

async function read(bus: AgentBus): Promise<Reading> {
  const [status, stats, { hubs }, { approvals }] = await Promise.all([
    bus.call("status", {}),
    bus.call("stats", { limit: DEEPEST }),
    bus.call("list_hubs", {}),
    bus.call("list_approvals", { limit: APPROVALS_COUNTED + 1 }),
  ]);
  return { status, stats, links: hubs, approvals: approvals.length };
}

function sampleOf({ counters, unread, dead_letters }: Reading["stats"], before?: Reading["stats"]["counters"]): Sample {
  const sample: Sample = { time: Date.now(), unread, dead_letters };
  const elapsed = before?.since === counters.since ? Date.parse(counters.now) - Date.parse(before.now) : 0;
  if (!before || elapsed <= 0 || elapsed > GAP_MS) return sample;
  for (const name of COUNTERS) sample[name] = ((counters[name] - before[name]) * SECOND) / elapsed;
  return sample;
}

export function useTakenPulse(): Pulse {
  const live = useLive(read, []);
  const kept = useRef<Omit<Pulse, "value"> & { counters?: Reading["stats"]["counters"] }>({ samples: [], skewMs: 0 });

  // A page that reads seldom learns at once that the hub has gone, or is back.
  const lost = live.error !== undefined;
  useEffect(() => (kept.current.counters && refreshAll()) || undefined, [lost]);

  return useMemo(() => {
    const { samples, counters } = kept.current;
    const stats = live.value?.stats;
    const now = Date.now();
    if (stats && now - (samples.at(-1)?.time ?? 0) >= SHORTEST_STEP_MS) {
      kept.current = {
        samples: [...samples.filter(({ time }) => time > now - KEPT_MS), sampleOf(stats, counters)],
        skewMs: Date.parse(stats.counters.now) - now,
        counters: stats.counters,
      };
    }
    return { ...live, samples: kept.current.samples, skewMs: kept.current.skewMs };
  }, [live.value, live.error]);
}

export const approvalsText = (count: number): string =>
  count > APPROVALS_COUNTED ? `${APPROVALS_COUNTED}+` : `${count}`;

// Written by `npx tsx bench/capacity.ts [BACKEND...]`. The hub runs as shipped, in its own process, on one machine with
// the load and any broker. Each rate is the median of three runs after a warm-up, and counts a message once it is
// confirmed, received and acknowledged. Memory is resident size before and after 2000 agents connect and wait.
import type { Measured } from "./model.ts";

export const FIGURES: Record<string, Measured> = {
  embedded: {
    machine: "2 cores of AMD EPYC, shared with the load",
    date: "2027-01-02",
    pipelined: 35876,
    homeBytes: 1570,
    crowd: 7018,
    single: 2081,
    fanOut: 1701,
    large: 1284,
    baseBytes: 101109760,
    agentBytes: 32715,
  },
};

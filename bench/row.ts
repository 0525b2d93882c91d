import type { ProgramName } from "../test/brokers/index.ts";

/** One line of the benchmark: who takes part, what is measured, and what AgentBus should reach. */
export interface Row {
  name: string;
  shape: string;
  /** Keyed as in `Figures`. */
  metrics: Record<string, Metric>;
  contenders: Contender[];
  targets: Target[];
}

export interface Metric {
  unit: string;
  better: "higher" | "lower";
}

export type Figures = Record<string, number>;

export interface Settings {
  payloadBytes: number;
  seconds: number;
  runs: number;
}

export interface Contender {
  name: string;
  needs: ProgramName[];
  /** Called in a fresh process. Starts servers and connects to them. */
  prepare(settings: Settings): Promise<Trial>;
}

export interface Trial {
  version: string;
  /** Called once to warm up, then once for each run. Throws if the work was not all done. */
  run(seconds: number): Promise<Figures>;
  stop(): Promise<void>;
}

/** `floor` and `goal` are multiples of the best figure among `against`, or without it, figures themselves. */
export interface Target {
  subject: string;
  metric: string;
  against?: string[];
  /** The one among `against` that the floor is a multiple of, if that is not the best. */
  floorAgainst?: string;
  floor: number;
  goal: number;
}

import type { Result } from "./measure.ts";
import type { Row, Target } from "./row.ts";

export interface Verdict extends Target {
  /** The best contender among `against` that was measured. */
  best?: string;
  /** Those among `against` that were not, so that a partial run cannot pass for a full one. */
  unmeasured: string[];
  /** The subject's figure as a multiple of the best's, or the figure itself if the target has no `against`. */
  score: number;
  reached: "goal" | "floor" | "below floor";
}

/** Judges each target whose subject was measured, along with something to compare it to. */
export function judge(row: Row, results: Result[]): Verdict[] {
  return row.targets.flatMap((target) => {
    const figures = new Map<string, number>();
    for (const result of results) {
      const figure = "medians" in result ? result.medians[target.metric] : undefined;
      if (figure !== undefined) figures.set(result.name, figure);
    }
    const sign = row.metrics[target.metric]?.better === "lower" ? -1 : 1;
    const rivals = [...figures].filter(([name]) => target.against?.includes(name));
    const [best, baseline = 1] = rivals.sort(([, a], [, b]) => sign * (b - a))[0] ?? [];
    const own = figures.get(target.subject);
    if (own === undefined || (target.against && !best)) return [];

    const score = own / baseline;
    const meets = (bound: number, base = baseline): boolean => sign * own >= sign * bound * base;
    const reached = meets(target.goal)
      ? "goal"
      : meets(target.floor, figures.get(target.floorAgainst ?? ""))
        ? "floor"
        : "below floor";
    const unmeasured = target.against?.filter((name) => !figures.has(name)) ?? [];
    return [{ ...target, best, unmeasured, score, reached }];
  });
}

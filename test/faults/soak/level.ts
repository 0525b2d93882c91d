export interface Sample {
  seconds: number;
  /** How many idempotency keys have been used so far. */
  keys: number;
  heap: number;
  rss: number;
  handles: number;
  /** The least and the most that the home held since the last sample. */
  disk: number;
  diskPeak: number;
}

/** A key's marker lasts 24 hours whatever the settings, so none expires during a soak: each may add this much disk. */
const BYTES_PER_KEY = 300;
/** The share by which each measure may rise. The audit trail, which is still far from its cap, takes a third of the disk's. */
const TOLERANCE = { heap: 0.03, rss: 0.1, handles: 0.1, disk: 0.1 };

const mean = (samples: Sample[], measure: keyof Sample) =>
  samples.reduce((sum, sample) => sum + sample[measure], 0) / samples.length;

/** The log is freed a file at a time, so the disk's mean says more about where a third begins than about a leak. */
const levelOf = (samples: Sample[], measure: keyof Sample) =>
  measure === "disk" ? Math.min(...samples.map(({ disk }) => disk)) : mean(samples, measure);

/** Compares the last third of a run with the middle third. The first is for filling up to the retention periods. */
export function judge(samples: Sample[]) {
  const third = Math.floor(samples.length / 3);
  const [middle, last] = [samples.slice(-2 * third, -third), samples.slice(-third)];
  const markers = (mean(last, "keys") - mean(middle, "keys")) * BYTES_PER_KEY;
  return (Object.keys(TOLERANCE) as (keyof typeof TOLERANCE)[]).map((measure) => {
    const [before, after] = [levelOf(middle, measure), levelOf(last, measure)];
    const allowed = before * (1 + TOLERANCE[measure]) + (measure === "disk" ? markers : 0);
    const [middleThird, lastThird, atMost] = [before, after, allowed].map(Math.round);
    return { measure, middleThird, lastThird, atMost, level: after <= allowed };
  });
}

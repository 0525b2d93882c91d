/** The source of time and timers, so that tests can move days in an instant. */
export interface Clock {
  now(): number;
  /** Runs `callback` once after `ms`. Returns a function that cancels it. */
  after(ms: number, callback: () => void): () => void;
}

export const systemClock: Clock = {
  now: Date.now,
  after(ms, callback) {
    const timer = setTimeout(callback, ms);
    return () => clearTimeout(timer);
  },
};

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

let formatted = { time: Number.NaN, text: "" };

/** A time in RFC 3339. A busy hub formats the same millisecond many times, so the last result is kept. */
export function formatTime(time: number): string {
  if (time !== formatted.time) formatted = { time, text: new Date(time).toISOString() };
  return formatted.text;
}

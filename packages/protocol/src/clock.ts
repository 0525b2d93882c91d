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

const REMEMBERED_SECONDS = 64;
const formattedSeconds = new Map<number, string>();

/** A time in RFC 3339. A busy hub formats times of the same few seconds over and over, so those are kept. */
export function formatTime(time: number): string {
  const second = Math.floor(time / SECOND);
  let start = formattedSeconds.get(second);
  if (start === undefined) {
    if (formattedSeconds.size === REMEMBERED_SECONDS) formattedSeconds.clear();
    start = new Date(second * SECOND).toISOString().slice(0, -"000Z".length);
    formattedSeconds.set(second, start);
  }
  return `${start}${String(Math.floor(time - second * SECOND)).padStart(3, "0")}Z`;
}

const TIME_DIGITS = 9;
const COUNTER_DIGITS = 4;
const ID = /^[0-9a-v]{23}$/;

/** Fifty random bits as ten characters. These tell things apart and guard nothing, so they need not be secret. */
export function randomTag(): string {
  const half = (): string => (2 ** 25 + Math.floor(Math.random() * 2 ** 25)).toString(32).slice(1);
  return half() + half();
}

let tick = { time: Number.NaN, prefix: "", suffix: "", counter: 0 };

/** A unique id that starts with its time, so that ids sort by age and a message can be found in the journal. */
export function timeOrderedId(time: number): string {
  if (time !== tick.time || tick.counter === 32 ** COUNTER_DIGITS) {
    // The count seldom starts again, so that ids of one time stay in order around an id of another.
    const counter = tick.counter < 32 ** COUNTER_DIGITS / 2 ? tick.counter : 0;
    tick = { time, prefix: time.toString(32).padStart(TIME_DIGITS, "0"), suffix: randomTag(), counter };
  }
  return tick.prefix + (tick.counter++).toString(32).padStart(COUNTER_DIGITS, "0") + tick.suffix;
}

export function isTimeOrderedId(text: string): boolean {
  return ID.test(text);
}

export function timeOfId(id: string): number {
  return Number.parseInt(id.slice(0, TIME_DIGITS), 32);
}

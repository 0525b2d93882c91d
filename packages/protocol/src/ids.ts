const TIME_DIGITS = 9;
const COUNTER_DIGITS = 4;
const ID = /^[0-9a-v]{23}$/;

const digit = (bits: number): number => "0123456789abcdefghijklmnopqrstuv".charCodeAt(bits & 31);

/** The lowest 25 bits as five characters of `0-9a-v`. `toString(32)` takes several times as long. */
function fiveDigits(bits: number): string {
  return String.fromCharCode(
    digit(bits >>> 20),
    digit(bits >>> 15),
    digit(bits >>> 10),
    digit(bits >>> 5),
    digit(bits),
  );
}

/** Fifty random bits as ten characters. These tell things apart and guard nothing, so they need not be secret. */
export function randomTag(): string {
  return fiveDigits(Math.random() * 2 ** 25) + fiveDigits(Math.random() * 2 ** 25);
}

/** A tag that is the same whenever `text` and `seed` are. It too guards nothing. */
export function hashTag(text: string, seed = 0): string {
  let [high, low] = [seed ^ 0x243f6a88, ~seed];
  for (let index = 0; index <= text.length; index++) {
    const code = index < text.length ? text.charCodeAt(index) : text.length;
    high = Math.imul(high ^ code, 0x9e3779b1);
    low = Math.imul(low ^ (high >>> 15), 0x85ebca6b);
    high ^= low >>> 13;
  }
  return fiveDigits(high >>> 7) + fiveDigits(low >>> 7);
}

let tick = { time: Number.NaN, prefix: "", suffix: "", counter: 0 };

/** A unique id that starts with its time, so that ids sort by age and a message can be found in the journal. */
export function timeOrderedId(time: number): string {
  if (time !== tick.time || tick.counter === 32 ** COUNTER_DIGITS) {
    // The count seldom starts again, so that ids of one time stay in order around an id of another.
    const counter = tick.counter < 32 ** COUNTER_DIGITS / 2 ? tick.counter : 0;
    tick = { time, prefix: time.toString(32).padStart(TIME_DIGITS, "0"), suffix: randomTag(), counter };
  }
  return tick.prefix + fiveDigits(tick.counter++).slice(-COUNTER_DIGITS) + tick.suffix;
}

export function isTimeOrderedId(text: string): boolean {
  return ID.test(text);
}

export function timeOfId(id: string): number {
  return Number.parseInt(id.slice(0, TIME_DIGITS), 32);
}

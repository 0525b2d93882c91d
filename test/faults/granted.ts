import { expect } from "vitest";
import { range } from "../behaviour/steps.ts";

const AT_ONCE = 2000;

/** Makes `count` calls, many at once, and gives how many worked. The others must fail with `refusal`. */
export async function granted(count: number, call: (index: number) => Promise<unknown>, refusal?: object) {
  let worked = 0;
  for (let done = 0; done < count; done += AT_ONCE) {
    const outcomes = await Promise.allSettled(range(Math.min(AT_ONCE, count - done)).map((n) => call(done + n)));
    for (const outcome of outcomes) {
      if (outcome.status === "fulfilled") worked++;
      else if (refusal) expect(outcome.reason).toMatchObject(refusal);
      else throw outcome.reason;
    }
  }
  return worked;
}

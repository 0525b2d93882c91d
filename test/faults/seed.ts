import { randomInt } from "node:crypto";

/** The seed of this run. A failed check prints it, and `FAULT_SEED` repeats the same choices. */
export const SEED = Number(process.env.FAULT_SEED ?? randomInt(2 ** 31));

/** Gives whole numbers from 0 up to, but not including, `bound`. */
export type Random = (bound: number) => number;

/** A stream of choices of its own for each `purpose`, so that timing in one does not shift another. */
export function seeded(purpose: string, seed = SEED): Random {
  let state = [...purpose].reduce((hash, letter) => Math.imul(hash, 31) + letter.charCodeAt(0), seed) >>> 0;
  return (bound) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    // The low bits of such a generator repeat soonest.
    return Math.floor((state / 2 ** 32) * bound);
  };
}

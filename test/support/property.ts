import fc from "fast-check";

/** Checks a property on the same generated cases in every run. `PROPERTY_SEED` tries others. */
export function holds<Cases>(property: fc.IProperty<Cases>, numRuns = 1000) {
  fc.assert(property, { seed: Number(process.env.PROPERTY_SEED ?? 1), numRuns });
}

import fc from "fast-check";
import type { TestHub } from "../support/test-hub.ts";

export const samples = <T>(cases: fc.Arbitrary<T>, numRuns: number) =>
  fc.sample(cases, { seed: Number(process.env.PROPERTY_SEED ?? 1), numRuns });

export const oddValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2, stringUnit: "binary" }),
  fc.constantFrom("", "*", ">", "a..b", "a@b@c", "\ud800", "__proto__", -1, 2 ** 53, { toString: 1 }, [[]]),
);

/** One of these objects, with up to two members set to something odd. */
export const altered = (valid: object[], moreKeys: string[]) =>
  fc
    .tuple(
      fc.constantFrom(...valid),
      fc.dictionary(fc.constantFrom(...valid.flatMap(Object.keys), ...moreKeys), oddValue, { maxKeys: 2 }),
    )
    .map(([base, changes]) => ({ ...base, ...changes }));

/** Such a value as JSON, half of the time with a few characters cut out or put in. */
export const asText = (value: fc.Arbitrary<unknown>) => {
  const slip = fc.tuple(fc.nat(), fc.nat(3), fc.constantFrom("", ...'"\\{}[],:*&!#|-0 \n\0é'));
  return fc.tuple(value, fc.option(slip, { freq: 2 })).map(([given, slipped]) => {
    const text = JSON.stringify(given);
    if (!slipped) return text;
    const place = slipped[0] % text.length;
    return text.slice(0, place) + slipped[2] + text.slice(place + slipped[1]);
  });
};

export const errorsLogged = ({ logs }: TestHub) => logs.filter(({ level }) => level >= 50);

/** Text that is made of these pieces, and now and then of any character. */
export const madeOf = (pieces: string[], maxLength = 6) =>
  fc.string({
    unit: fc.oneof({ arbitrary: fc.constantFrom(...pieces), weight: 12 }, fc.string({ unit: "binary", maxLength: 1 })),
    maxLength,
  });

import fc from "fast-check";

const segments = (...choices: string[]) => fc.array(fc.constantFrom(...choices), { minLength: 1, maxLength: 3 });

export const anyPattern = fc.oneof(
  segments("a", "b", "*").map((parts) => parts.join(".")),
  segments("a", "b", "*").map((parts) => [...parts.slice(1), ">"].join(".")),
);

const topicsOf = (length: number): string[] =>
  length === 1 ? ["a", "b", "c"] : topicsOf(length - 1).flatMap((start) => topicsOf(1).map((end) => `${start}.${end}`));

/** Enough topics to tell any two of those patterns apart: one more segment, and one more word, than they have. */
export const ALL_TOPICS = [1, 2, 3, 4].flatMap(topicsOf);

/** The plain definition of a pattern, to compare with. */
export function topicsFitting(pattern: string) {
  const expression = new RegExp(`^${pattern.replaceAll(".", "\\.").replaceAll("*", "[^.]+").replace(">", ".+")}$`);
  return ALL_TOPICS.filter((topic) => expression.test(topic));
}

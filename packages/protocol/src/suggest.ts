/** Edits between two texts, where swapping two neighbours counts as one. */
function editDistance(left: string, right: string): number {
  let before: number[] = [];
  let previous = Array.from({ length: right.length + 1 }, (_, column) => column);
  for (let row = 1; row <= left.length; row++) {
    const current = [row];
    for (let column = 1; column <= right.length; column++) {
      const swapped = left[row - 1] === right[column - 2] && left[row - 2] === right[column - 1];
      current[column] = Math.min(
        (previous[column] ?? 0) + 1,
        (current[column - 1] ?? 0) + 1,
        (previous[column - 1] ?? 0) + (left[row - 1] === right[column - 1] ? 0 : 1),
        swapped ? (before[column - 2] ?? 0) + 1 : Number.POSITIVE_INFINITY,
      );
    }
    [before, previous] = [previous, current];
  }
  return previous[right.length] ?? 0;
}

/** The known words that `word` may be a slip for, the likeliest first. */
export function nearest(word: string, known: Iterable<string>, count = 3): string[] {
  const typed = word.toLowerCase();
  const tolerance = Math.min(3, Math.ceil(typed.length / 4));
  const scored: [distance: number, candidate: string][] = [];
  for (const candidate of known) {
    const close = Math.abs(candidate.length - typed.length) <= tolerance;
    const distance = close ? editDistance(typed, candidate.toLowerCase()) : Number.POSITIVE_INFINITY;
    if (distance <= tolerance) scored.push([distance, candidate]);
    else if (typed.length > 2 && (candidate.startsWith(typed) || candidate.endsWith(typed))) {
      scored.push([tolerance + 1, candidate]);
    }
  }
  return scored
    .sort(([left], [right]) => left - right)
    .slice(0, count)
    .map(([, candidate]) => candidate);
}

/** The remedy for an unknown word: the nearest known one, or else all of them. */
export function suggestion(word: string, known: readonly string[]): string {
  const [best] = nearest(word, known, 1);
  return best === undefined ? `use one of: ${known.join(", ")}` : `did you mean "${best}"?`;
}

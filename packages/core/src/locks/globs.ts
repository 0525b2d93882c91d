import { foldName, matchesGlob } from "@agentbus/protocol";

/** A glob's segments, in the form in which they are compared. Common file systems ignore case, so locks do. */
export type Glob = readonly string[];

const ANY_DEPTH = "**";

export function parseGlob(path: string): Glob {
  return foldName(path).split("/");
}

/** Whether some name fits both. With a star on each side only their ends can disagree: the middles fit in the stars. */
function segmentsOverlap(left: string, right: string): boolean {
  if (!left.includes("*")) return matchesGlob(right, left);
  if (!right.includes("*")) return matchesGlob(left, right);
  const head = Math.min(left.indexOf("*"), right.indexOf("*"));
  const tail = Math.min(left.length - left.lastIndexOf("*"), right.length - right.lastIndexOf("*")) - 1;
  return left.startsWith(right.slice(0, head)) && left.endsWith(right.slice(right.length - tail));
}

/** Whether `glob` can match a path of exactly the segments of `fixed`, which has no `**`. */
function fitsFixed(glob: Glob, fixed: Glob): boolean {
  let [at, star, resume] = [0, -1, 0];
  for (let index = 0; index < fixed.length; ) {
    const segment = glob[at];
    if (segment === ANY_DEPTH) [star, resume] = [at++, index];
    else if (segment !== undefined && segmentsOverlap(segment, fixed[index] as string))
      [at, index] = [at + 1, index + 1];
    else if (star < 0) return false;
    else [at, index] = [star + 1, ++resume];
  }
  return glob.slice(at).every((segment) => segment === ANY_DEPTH);
}

function agreeUntilAnyDepth(left: Glob, right: Glob): boolean {
  const length = Math.min(left.indexOf(ANY_DEPTH), right.indexOf(ANY_DEPTH));
  return left.slice(0, length).every((segment, index) => segmentsOverlap(segment, right[index] as string));
}

function sharePath(left: Glob, right: Glob): boolean {
  if (!right.includes(ANY_DEPTH)) return fitsFixed(left, right);
  if (!left.includes(ANY_DEPTH)) return fitsFixed(right, left);
  return agreeUntilAnyDepth(left, right) && agreeUntilAnyDepth(left.toReversed(), right.toReversed());
}

/**
 * Whether `folder` holds something of `other`. The hub sees no files, so a last segment with no extension is taken for
 * a folder, and so is any path that `other` spells out on its way down.
 */
function holds(folder: Glob, other: Glob): boolean {
  const last = folder.at(-1) as string;
  if (last === ANY_DEPTH) return false;
  const isSpeltOut = folder.every((segment, index) => segment === other[index]);
  return isSpeltOut || (!last.includes(".", 1) && sharePath([...folder, ANY_DEPTH], other));
}

/** Whether some file could be under both. */
export function globsOverlap(left: Glob, right: Glob): boolean {
  return sharePath(left, right) || holds(left, right) || holds(right, left);
}

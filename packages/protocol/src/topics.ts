import { BusError, quote } from "./errors.ts";

const MAX_TOPIC_BYTES = 255;
const SEGMENT = /^[^\s\p{C}.*>]+$/u;

const REMEMBERED_TOPICS = 1000;
const split = new Map<string, readonly string[]>();

/** The segments of a topic or a pattern. A hub asks about the same few several times for each message, so those are kept. */
export function segmentsOf(topic: string): readonly string[] {
  let segments = split.get(topic);
  if (!segments) {
    if (split.size === REMEMBERED_TOPICS) split.clear();
    segments = topic.split(".");
    split.set(topic, segments);
  }
  return segments;
}

function check(kind: "topic" | "topic pattern", text: string): string {
  const refuse = (remedy: string): never => {
    throw new BusError("invalid_request", `${quote(text)} is not a ${kind}: ${remedy}`);
  };
  if (Buffer.byteLength(text) > MAX_TOPIC_BYTES) refuse(`keep it within ${MAX_TOPIC_BYTES} bytes`);
  segmentsOf(text).forEach((segment, index, segments) => {
    if (SEGMENT.test(segment)) return;
    if (segment === "") refuse("write segments with one dot between them, such as builds.done");
    if (!/[*>]/.test(segment)) refuse("take out spaces and control characters");
    if (kind === "topic") refuse("* and > are for subscribing; name one concrete topic here");
    if (segment !== "*" && !(segment === ">" && index === segments.length - 1)) {
      refuse("* stands for one whole segment, and > only comes last");
    }
  });
  return text;
}

/** Checks a concrete topic. */
export function topicName(text: string): string {
  return check("topic", text);
}

/** Checks a pattern, in which `*` is one segment and a final `>` is one or more. */
export function topicPattern(text: string): string {
  return check("topic pattern", text);
}

/** Whether every topic that `inner` (a topic or a pattern) stands for fits `pattern`. */
export function patternCovers(pattern: string, inner: string): boolean {
  const outerParts = segmentsOf(pattern);
  const innerParts = segmentsOf(inner);
  for (const [index, part] of outerParts.entries()) {
    const other = innerParts[index];
    if (other === undefined) return false;
    if (part === ">") return true;
    if (other === ">" || (part !== "*" && part !== other)) return false;
  }
  return outerParts.length === innerParts.length;
}

/** Whether some topic fits both patterns. */
export function patternsOverlap(left: string, right: string): boolean {
  const leftParts = segmentsOf(left);
  const rightParts = segmentsOf(right);
  for (const [index, part] of leftParts.entries()) {
    const other = rightParts[index];
    if (other === undefined) return false;
    if (part === ">" || other === ">") return true;
    if (part !== "*" && other !== "*" && part !== other) return false;
  }
  return leftParts.length === rightParts.length;
}

import { hash } from "node:crypto";

const HASH_DIGITS = 32;
// An underscore stays only between two letters or digits, so two in a row always start an escape.
const UNSAFE = /[^a-z0-9_-]|(?<![a-z0-9])_|_(?![a-z0-9])/gu;

/** A text in `a-z0-9_-` alone, which every broker takes. Any other byte becomes `__` and its hex digits. */
export function encodeNamePart(part: string): string {
  return part.replace(UNSAFE, (character) => Buffer.from(character).toString("hex").replace(/../g, "__$&"));
}

/**
 * A name at a broker, such as `berlin.bus.inbox.default.bob`; the first part is the hub's id. Different parts never
 * give the same name. One that is too long keeps its start and ends in `___` and a hash, so it cannot be decoded.
 */
export function brokerName(parts: readonly string[], { separator = ".", maxLength = 240 } = {}): string {
  const name = parts.map(encodeNamePart).join(separator);
  if (name.length <= maxLength) return name;
  const ending = `___${hash("sha256", name).slice(0, HASH_DIGITS)}`;
  return name.slice(0, maxLength - ending.length) + ending;
}

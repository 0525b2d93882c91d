import { BusError, quote } from "./errors.ts";

export const DEFAULT_TENANT = "default";

/** The sender of the hub's own messages. No agent may act under this name. */
export const RESERVED_SENDER = "agentbus";

const MAX_NAME_BYTES = 128;
const PLAIN_NAME = /^[a-z0-9_.:/-]{1,128}$/;
/** Some letters and marks are invisible. With one, a name would look just like another. */
const NAME = /^(?!.*\p{DI})[\p{L}\p{M}\p{Nd}_.:/-]+$/u;
const LABEL = /^[a-z0-9][a-z0-9.-]{0,31}$/;

/** The form in which names are compared: neither case nor Unicode composition matters. */
export function foldName(text: string): string {
  return text.toLowerCase().normalize("NFC");
}

/** Checks an agent's name and returns its canonical form. */
export function agentName(text: string): string {
  if (PLAIN_NAME.test(text)) return text;
  // Normalising can take time in the square of the length, and never shrinks a text this much.
  const name = text.length > 4 * MAX_NAME_BYTES ? "" : foldName(text);
  if (NAME.test(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES) return name;
  throw new BusError(
    "invalid_request",
    `${quote(text)} is not an agent name: use letters, digits and _ - . : / in 1 to ${MAX_NAME_BYTES} bytes`,
  );
}

function label(kind: string, text: string): string {
  if (LABEL.test(text)) return text;
  throw new BusError(
    "invalid_request",
    `${quote(text)} is not a ${kind}: use up to 32 lower-case letters, digits, dots and dashes, starting with a letter or digit`,
  );
}

export function tenantName(text: string): string {
  return label("tenant", text);
}

export function hubId(text: string): string {
  return label("hub id", text);
}

/** Splits `name@hub`. A local name has no hub. */
export function splitAddress(address: string): { name: string; hub?: string } {
  const at = address.indexOf("@");
  return at < 0 ? { name: address } : { name: address.slice(0, at), hub: address.slice(at + 1) };
}

/** Checks `name` or `name@hub` and returns its canonical form. */
export function agentAddress(text: string): string {
  const { name, hub } = splitAddress(text);
  return hub === undefined ? agentName(name) : `${agentName(name)}@${hubId(hub.toLowerCase())}`;
}

/** Checks a glob of names or addresses, and returns its canonical form. */
export function nameGlob(text: string): string {
  const glob = foldName(text.trim());
  if (NAME.test(glob.replaceAll("*", "x").replace("@", "x"))) return glob;
  throw new BusError(
    "invalid_request",
    `${quote(text)} fits no name: write one name, in which * stands for any run of characters`,
  );
}

/** Whether `text` fits a glob in which `*` stands for any run of characters. Never backtracks. */
export function matchesGlob(glob: string, text: string): boolean {
  if (glob === "*" || glob === text) return true;
  const [first, last] = [glob.indexOf("*"), glob.lastIndexOf("*")];
  if (first < 0 || !text.startsWith(glob.slice(0, first)) || !text.endsWith(glob.slice(last + 1))) return false;
  let position = first;
  for (let star = first; star < last; ) {
    const next = glob.indexOf("*", star + 1);
    const found = text.indexOf(glob.slice(star + 1, next), position);
    if (found < 0) return false;
    position = found + next - star - 1;
    star = next;
  }
  return text.length - position >= glob.length - last - 1;
}

/** Whether a token with these claims may act as `name`. */
export function mayActAs({ sub, agents }: { sub: string; agents: readonly string[] }, name: string): boolean {
  return name === sub || agents.some((glob) => matchesGlob(glob, name));
}

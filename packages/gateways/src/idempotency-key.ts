import { createHash } from "node:crypto";

/** An idempotency key for another protocol's identifiers, which may be of any length. */
export function idempotencyKey(protocol: string, ...identifiers: string[]): string {
  return `${protocol}:${createHash("sha256").update(JSON.stringify(identifiers)).digest("base64url")}`;
}

import { crc32 } from "node:zlib";
import { BusError, DAY, quote } from "@agentbus/protocol";
import type { StateWrite } from "@agentbus/storage";
import type { AgentKey } from "../agents/roster.ts";

/** Makes a message count once: a marker under `key` is stored in its commit, and a repeat finds that. */
export interface Once {
  readonly key: string;
  readonly lastsMs: number;
  /** If given, a repeat must have the same content. */
  readonly content?: { readonly checksum: number; readonly idempotencyKey: string };
}

/** What became of a message. */
export interface Receipt {
  readonly msg_group: string;
  /** When this hub took it. */
  readonly time: number;
  readonly delivered: string[];
  readonly skipped?: string[];
  readonly duplicate?: true;
}

// A marker is `MSG_GROUP TIME CHECKSUM DELIVERED SKIPPED`. Its lists are joined by commas, which no name holds.

/** An agent's idempotency key for a call with this content. A long text goes in `more`, which saves joining it. */
export function onceForKey({ tenant, agent }: AgentKey, idempotencyKey: string, content: string, more = ""): Once {
  // As a signed number it is one of those that V8 need not allocate.
  const checksum = crc32(more, crc32(content)) | 0;
  // The caller's key leads: the SDK's keys are time-ordered, so all markers of a commit land on the same few pages.
  const key = ["once/", idempotencyKey, " ", tenant, "/", agent].join("");
  return { key, lastsMs: DAY, content: { checksum, idempotencyKey } };
}

export function markerWrite(
  { key, lastsMs, content }: Once,
  { msg_group, time, delivered, skipped }: Receipt,
): StateWrite {
  const value = [msg_group, time, content?.checksum, delivered.join(), skipped?.join()].join(" ");
  return { key, value, expires: time + lastsMs };
}

export function timeOfMarker(stored: string): number {
  return Number(stored.split(" ", 2)[1]);
}

/** The first receipt again, for a repeat that found its marker. */
export function repeatedReceipt({ content }: Once, stored: string): Receipt {
  const [msg_group = "", time, checksum, delivered, skipped] = stored.split(" ");
  if (content && String(content.checksum) !== checksum) {
    throw new BusError(
      "conflict",
      `idempotency_key ${quote(content.idempotencyKey)} was already used for other content (${msg_group}): use a new key for a new message`,
    );
  }
  const names = (list: string | undefined): string[] | undefined => (list ? list.split(",") : undefined);
  return { msg_group, time: Number(time), delivered: names(delivered) ?? [], skipped: names(skipped), duplicate: true };
}
